"""`hypervox train`."""

import argparse
from pathlib import Path
from typing import Any

from ._classes import parse_class
from ._options import (
    add_block_options,
    add_running_options,
    check_inputs,
    check_outputs,
    non_negative,
    positive,
    whole,
)

_DEFAULT = " (default: %(default)s)"


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "train", help="train a network on labelled scans", description="Train a sparse U-Net to label points."
    )
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="labelled scans, in any point format")
    add("--voxel-size", type=positive, required=True, metavar="SIZE", help="a voxel's edge, in the files' unit")
    add("--out", type=Path, default=Path("model.pt"), help="the checkpoint to write" + _DEFAULT)

    add = parser.add_argument_group("labels and features").add_argument
    add(
        "--class",
        dest="classes",
        action="append",
        default=[],
        type=parse_class,
        metavar="NAME=CODE,...",
        help="a class and its codes; repeat it. Other codes are ignored (default: each code is a class)",
    )
    add("--label-field", metavar="FIELD", help="the field with the codes (default: classification, or else label)")
    add(
        "--features",
        nargs="+",
        action="extend",
        metavar="NAME,...",
        help="any fields, colour, height (above the local low point), or none "
        "(default: those present of intensity, colour and height)",
    )

    add = parser.add_argument_group("model and schedule").add_argument
    add("--model", default="small", help="small, or a MinkUNet such as MinkUNet14A or MinkUNet34C" + _DEFAULT)
    add("--steps", type=whole(1), default=600, metavar="N", help="optimiser steps" + _DEFAULT)
    add(
        "--batch-size",
        type=whole(1, 2**16),
        metavar="N",
        help="crops in a step, over all processes (default: 4, or one for each process if that is more)",
    )
    add("--crop-voxels", type=whole(1), default=5000, metavar="N", help="the size of a crop" + _DEFAULT)
    add("--learning-rate", type=positive, default=0.01, metavar="RATE", help="AdamW's highest rate" + _DEFAULT)
    add("--weight-decay", type=non_negative, default=0.05, metavar="DECAY", help="AdamW's decay" + _DEFAULT)
    add("--no-augment", dest="augment", action="store_false", help="do not turn, mirror, stretch or shift crops")
    add(
        "--precision",
        choices=("float32", "bfloat16", "float16"),
        default="float32",
        help="the 16-bit types train in mixed precision" + _DEFAULT,
    )
    add("--seed", type=whole(0, 2**32 - 1), default=0, help="decides the first weights and the crops" + _DEFAULT)
    add("--workers", type=whole(0, 256), default=0, metavar="N", help="processes that prepare crops" + _DEFAULT)

    add = parser.add_argument_group("following and resuming").add_argument
    add("--val", nargs="+", action="extend", default=[], type=Path, metavar="FILE", help="scans to report IoU on")
    add("--val-every", type=whole(1), metavar="STEPS", help="also validate during the run, into the metrics log")
    add("--metrics", type=Path, metavar="FILE", help="write a line of JSON for each step")
    add("--checkpoint-every", type=whole(1), default=100, metavar="STEPS", help="how often to save" + _DEFAULT)
    add("--resume", action="store_true", help="go on from the checkpoint at --out, if there is one")
    add_running_options(parser)
    add_block_options(parser)


def run(options: argparse.Namespace) -> None:
    inputs = [*options.files, *options.val]
    check_inputs(inputs)
    check_outputs([path for path in (options.out, options.metrics) if path], inputs)
    if options.val_every and not (options.val and options.metrics):
        raise ValueError("--val-every needs --val for the scans, and --metrics for the results")

    from ._processes import Process
    from ._training_run import train

    process = Process.current(options.device)
    with process.connected():
        train(options, process)
