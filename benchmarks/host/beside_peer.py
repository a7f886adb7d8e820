"""The host's time for MinkUNet18's steps, ours beside spconv-triton's, on a driver that does nothing.

The two take turns in one process. Needs spconv-triton, Triton 3.6 and numpy<2.4.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import triton

from ..common import Results
from .replay import clocks


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rounds", type=int, default=59)


def run(args: argparse.Namespace) -> Results:
    with tempfile.TemporaryDirectory() as folder:
        timers = clocks(["MinkUNet18", "me unet", "spconv_triton unet"], Path(folder))
        rounds = [{name: timer() for name, timer in timers.items()} for _ in range(1 + args.rounds)]
    ms = {name: round(1000 * statistics.median(times[name] for times in rounds[1:]), 2) for name in timers}
    over = {step: round(ms[f"me unet {step}"] / ms[f"spconv_triton unet {step}"], 2) for step in ("infer", "train")}
    yield {"triton": triton.__version__, "ms": ms, "ours_over_spconv_triton": over}
