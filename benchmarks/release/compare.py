"""This tree's speed beside a release's, in one run.

Each has a long-lived process, and they take turns step by step, so that a slow spell of the machine falls on both.
`ratio` is this tree's time over the release's, as the median of the rounds: below 1 is faster. `quartiles` are those of
the same ratios, and show the noise.

cpu     MinkUNet18 on each scan: inference, a training step, fused inference and int8, with the last two's errors.
counts  Kernel launches and waits of each front end's steps, on the imitated GPU.
host    The host's time for those steps, on a GPU driver that does nothing.

The last two need Triton 3.6 and numpy<2.4, in both interpreters.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from ..common import ROOT, Results
from ..common.scans import add_scans
from ..common.timing import ratios

PARTS = ("cpu", "counts", "host")

Sides = dict[str, subprocess.Popen[str]]


def _rounds(text: str) -> int:
    if int(text) < 2:
        raise argparse.ArgumentTypeError("quartiles need at least 2 rounds")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("python", help="an interpreter that has the release installed, with its front ends")
    add_scans(parser)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=_rounds, default=8)
    parser.add_argument("--host-rounds", type=_rounds, default=40)
    parser.add_argument("--threads", type=int, default=2, help="for the cpu part")


@contextlib.contextmanager
def started(release_python: str) -> Iterator[Sides]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    with (
        subprocess.Popen([release_python, "-m", "benchmarks.release.worker"], **pipes) as release,
        subprocess.Popen([sys.executable, "-m", "benchmarks.release.worker"], **pipes) as tree,
    ):
        yield {"release": release, "tree": tree}


def ask(sides: Sides, *request: object) -> dict[str, Any]:
    """The answers of these sides, which work at the same time."""
    for process in sides.values():
        print(json.dumps(request), file=process.stdin, flush=True)
    answers = {side: process.stdout.readline() for side, process in sides.items()}
    if ended := [side for side, answer in answers.items() if not answer]:
        raise SystemExit(f"the process of the {ended[0]} ended, with the error above")
    return {side: json.loads(answer) for side, answer in answers.items()}


def take_turns(sides: Sides, scene: str, prepared: dict[str, Any], rounds: int) -> Results:
    for step in prepared["tree"]:
        times: dict[str, list[float]] = {side: [] for side in sides}
        for number in range(rounds):
            for side in sorted(sides, reverse=number % 2 == 1):  # Neither always goes first.
                times[side].append(ask({side: sides[side]}, "time", step)[side])
        low, middle, high = statistics.quantiles(ratios(times["tree"], times["release"]), method="inclusive")
        yield {
            "scene": scene,
            "step": step,
            **{f"{side}_ms": round(1000 * statistics.median(taken), 2) for side, taken in times.items()},
            "ratio": round(middle, 3),
            "quartiles": [round(low, 3), round(high, 3)],
            **{f"{side}_{name}": value for side in sides for name, value in prepared[side][step].items()},
        }


def counts(sides: Sides) -> Results:
    counted = ask(sides, "count")
    for before, after in zip(counted["release"], counted["tree"], strict=True):
        row = {"scene": "imitated GPU", "step": "{program} {step}".format(**after)}
        for name in ("launches", "waits"):
            row |= {f"release_{name}": before[name], f"tree_{name}": after[name]}
        yield row


def run(args: argparse.Namespace) -> Results:
    with started(args.python) as sides:
        described = ask(sides, "describe")
        if described["tree"]["source"] == described["release"]["source"]:
            raise SystemExit(f"both interpreters import the same hypervox.nn, from {described['tree']['source']}")
        yield described
        for scan in args.scans if "cpu" in args.parts else ():
            # One after the other, since each uses every thread.
            prepared = {
                side: ask({side: sides[side]}, "prepare_scan", scan.flags(), args.threads)[side] for side in sides
            }
            yield from take_turns(sides, scan.name, prepared, args.rounds)
    # Each of these alters torch for good, and so gets new processes.
    if "counts" in args.parts:
        with started(args.python) as sides:
            yield from counts(sides)
    if "host" in args.parts:
        with started(args.python) as sides:
            yield from take_turns(sides, "stub driver", ask(sides, "prepare_host"), args.host_rounds)
