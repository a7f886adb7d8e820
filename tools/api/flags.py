"""Print the arguments that the installed `hypervox` command takes, one a line, to keep with a release."""

import argparse
import contextlib
import json
from typing import Any
from unittest import mock


def _parser() -> argparse.ArgumentParser:
    from hypervox.cli import main

    stop = mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit)
    with stop as parse, contextlib.suppress(SystemExit):
        main([])
    return parse.call_args.args[0]


def arguments(parser: argparse.ArgumentParser | None = None, command: str = "hypervox") -> list[dict[str, Any]]:
    """Each flag and positional argument of a command and its subcommands. A positional's name is its place."""
    found, place = [], 0
    for action in (parser or _parser())._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                found += arguments(subparser, f"{command} {name}")
            continue
        place += not action.option_strings
        facts = {
            "nargs": action.nargs,
            "required": action.required,
            "repeats": isinstance(action, argparse._AppendAction | argparse._CountAction),
            "choices": action.choices and list(action.choices),
        }
        found += [{"name": f"{command} {name}", **facts} for name in action.option_strings or [place]]
    return found


if __name__ == "__main__":
    print(*map(json.dumps, arguments()), sep="\n")
