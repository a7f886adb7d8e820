"""`hypervox demo`."""

import argparse
import itertools
import shlex
from pathlib import Path

from hypervox import io, segment

from . import _predict, _train
from ._options import Subparsers, add_overwrite, whole

_NAMES = ("synthetic-train.laz", "synthetic-test.laz", "model.pt", "labelled.laz", "labelled.png")


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "demo",
        help="train and predict on a synthetic scene",
        description="Train on one synthetic airborne scan, label another, and draw the truth beside the prediction.",
    )
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("--out", type=Path, default=Path("hypervox-demo"), metavar="FOLDER", help="(default: %(default)s)")
    add("--steps", type=whole(1), default=100, metavar="N", help="optimiser steps (default: %(default)s)")
    add("--seed", type=whole(0), default=0, help="decides the scenes and the training (default: %(default)s)")
    add("--device", help="cpu, cuda or cuda:N (default: cuda if there is one)")
    add("--quiet", action="store_true", help="show no progress bars")
    add_overwrite(parser)


def run(options: argparse.Namespace) -> None:
    # An earlier demo's files may have been worked on, so a later one goes into a folder beside them.
    folders = itertools.chain([options.out], (options.out / f"run-{number}" for number in itertools.count(2)))
    folder = next(each for each in folders if options.overwrite or not any((each / name).exists() for name in _NAMES))
    folder.mkdir(parents=True, exist_ok=True)
    outputs = [folder / name for name in _NAMES]
    segment.check_outputs(outputs, [], (".laz", ".pt", ".png"), overwrite=options.overwrite)
    known, unseen, model, labelled, _ = map(str, outputs)
    io.write_points(known, segment.synthetic_scene(2 * options.seed, side=96))
    io.write_points(unseen, segment.synthetic_scene(2 * options.seed + 1))
    print(f"generated two synthetic scenes of houses and trees in {folder}")

    parser = argparse.ArgumentParser(prog="hypervox")
    subparsers = parser.add_subparsers()
    _train.add_parser(subparsers)
    _predict.add_parser(subparsers)
    classes = ["--class=ground=2", "--class=vegetation=5", "--class=building=6"]
    schedule = [f"--steps={options.steps}", "--crop-voxels=4000", f"--seed={options.seed}"]
    for command in (
        ["train", known, "--voxel-size=0.5", *classes, *schedule, f"--val={unseen}", f"--out={model}"],
        ["predict", model, unseen, f"--out={labelled}", "--plot"],
    ):
        command += [f"--device={options.device}"] * bool(options.device) + ["--quiet"] * options.quiet
        command += ["--overwrite"] * options.overwrite
        print(f"\n$ hypervox {shlex.join(command)}", flush=True)
        parsed = parser.parse_args(command)
        parsed.run(parsed)
