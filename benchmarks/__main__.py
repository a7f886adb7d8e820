"""Run one benchmark, and print each of its results as a line of JSON."""

import argparse
import importlib
import json
import sys

from .registry import CASES


def parse(arguments: list[str]) -> argparse.Namespace:
    """The flags of the case that `arguments` names first, and its function as `run`."""
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(title="cases", metavar="CASE", required=True)
    for name, case in CASES.items():
        command = commands.add_parser(name, help=case.summary, formatter_class=argparse.RawDescriptionHelpFormatter)
        if arguments[:1] == [name]:
            module = importlib.import_module(f"benchmarks.{case.module}")
            command.description = module.__doc__
            command.set_defaults(run=module.run)
            module.add_arguments(command)
    return parser.parse_args(arguments or ["--help"])


if __name__ == "__main__":
    args = parse(sys.argv[1:])
    for result in args.run(args):
        print(json.dumps(result), flush=True)
