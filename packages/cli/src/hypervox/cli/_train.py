"""`hypervox train`."""

import argparse
import dataclasses
from contextlib import suppress
from pathlib import Path

from hypervox import segment

from ._console import tell
from ._options import (
    Subparsers,
    add_block_options,
    add_overwrite,
    add_running_options,
    codes,
    non_negative,
    positive,
    running_of,
    scans_of,
    whole,
)

_DEFAULT = " (default: %(default)s)"
_SETTINGS = [field.name for field in dataclasses.fields(segment.Settings)]


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "train", help="train a network on labelled scans", description="Train a sparse network to label points."
    )
    parser.set_defaults(run=run, memory_advice="lower --batch-size or --crop-voxels")
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="labelled scans, in any point format, or folders")
    add("--voxel-size", type=positive, metavar="SIZE", help="a voxel's edge, in the files' unit; needed unless --from")
    add("--out", type=Path, default=Path("model.pt"), help="the checkpoint to write" + _DEFAULT)
    add_overwrite(parser)

    add = parser.add_argument_group("labels and features").add_argument
    add(
        "--class",
        dest="classes",
        action="append",
        default=[],
        type=_named_codes,
        metavar="NAME=CODE,...",
        help="a class and its codes; repeat it. Other codes are ignored (default: each code is a class)",
    )
    add("--class-map", type=Path, metavar="FILE", help="classes from YAML or JSON, or semantickitti or nuscenes")
    add("--rest", metavar="NAME", help="make a class of all unlisted codes; it is written as 1 unless --class lists it")
    add("--label-field", metavar="FIELD", help="the field with the codes (default: classification, or else label)")
    add(
        "--features",
        nargs="+",
        action="extend",
        metavar="NAME,...",
        help="any fields, colour, returns, height (above the local floor), or none "
        "(default: those present of intensity, returns, colour and height)",
    )

    add = parser.add_argument_group("model and schedule").add_argument
    # These stay None unless given, so that a resumed run keeps its own.
    usual = {name: f" (default: {getattr(segment.Settings, name)})" for name in _SETTINGS}
    add(
        "--model",
        dest="architecture",
        metavar="MODEL",
        help="small (the default), a MinkUNet such as MinkUNet34C, PointTransformerV3 or PointTransformerV3Small. "
        "With the last two, labels made in blocks differ a little from those of one pass",
    )
    add("--from", dest="start", metavar="MODEL", help="fine-tune this checkpoint, or aerial, also for other classes")
    add("--steps", type=whole(1), metavar="N", help="optimiser steps" + usual["steps"])
    add(
        "--batch-size",
        type=whole(1, 2**16),
        metavar="N",
        help="crops in a step, over all processes; unless it is given, at least one for each" + usual["batch_size"],
    )
    add("--crop-voxels", type=whole(1), metavar="N", help="the size of a crop" + usual["crop_voxels"])
    add("--learning-rate", type=positive, metavar="RATE", help="the highest rate" + usual["learning_rate"])
    add("--weight-decay", type=non_negative, metavar="DECAY", help="as in AdamW" + usual["weight_decay"])
    add("--no-augment", dest="augment", action="store_const", const=False, help="take crops as they are")
    add(
        "--precision",
        choices=("float32", "bfloat16", "float16"),
        help="the 16-bit types train in mixed precision" + usual["precision"],
    )
    add("--seed", type=whole(0, 2**32 - 1), help="decides the first weights and the crops" + usual["seed"])
    add("--workers", type=whole(0, 256), default=0, metavar="N", help="processes that prepare crops" + _DEFAULT)

    add = parser.add_argument_group("following and resuming").add_argument
    add("--val", nargs="+", action="extend", default=[], type=Path, metavar="FILE", help="scans to report IoU on")
    add("--val-every", type=whole(1), metavar="STEPS", help="also validate during the run, into the metrics log")
    add("--metrics", type=Path, metavar="FILE", help="write a line of JSON for each step")
    add("--checkpoint-every", type=whole(1), default=100, metavar="STEPS", help="how often to save" + _DEFAULT)
    add("--resume", action="store_true", help="go on from the checkpoint at --out, if there is one")
    add_running_options(parser)
    add_block_options(parser)


def _named_codes(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, listed = text.rpartition("=")
    with suppress(argparse.ArgumentTypeError):
        if name.strip():
            return name.strip(), codes(listed)
    raise argparse.ArgumentTypeError(f"must be a name and its codes, such as vegetation=5,3,4, not {text!r}")


def run(options: argparse.Namespace) -> None:
    mapped = {} if options.class_map is None else segment.read_class_map(options.class_map)
    segment.check_outputs([options.out, options.metrics], [options.class_map], overwrite=True)  # train checks the rest
    names = ("rest", "label_field", "features", "architecture", "start", "workers", *_SETTINGS)
    names += ("out", "checkpoint_every", "resume", "overwrite", "val_every", "metrics")
    segment.train(
        scans_of(options.files, options),
        options.voxel_size,
        classes=[*mapped.items(), *options.classes],
        val=scans_of(options.val, options),
        report=tell,
        **{name: getattr(options, name) for name in names},
        **running_of(options),
    )
