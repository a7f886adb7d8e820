"""`hypervox predict`."""

import argparse
from pathlib import Path

from ._console import tell
from ._options import (
    Subparsers,
    add_block_options,
    add_model_and_scans,
    add_overwrite,
    add_running_options,
    codes,
    labeller_of,
    scans_of,
)


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "predict",
        help="label scans with a trained network",
        description="Write every point of a scan, in order, changed only in its class.",
    )
    parser.set_defaults(run=run)
    add_model_and_scans(parser, "scans")
    add = parser.add_argument_group("delivery").add_argument
    add("--out", required=True, help="the file to write, or a folder for several")
    add("--format", type=str.lower, help="for a folder: las, laz, ply, pcd, csv, label or lidarseg (default: as given)")
    add("--field", help="the field that gets the classes (default: the one that the model was trained on)")
    add("--keep", type=codes, action="extend", default=[], metavar="CODE,...", help="more codes to leave as they are")
    add("--relabel", action="store_true", help="replace also the codes that the model has no class for, such as water")
    add("--confidence", action="store_true", help="add a field with the probability of each point's class")
    add(
        "--plot",
        nargs="?",
        const=True,
        type=Path,
        metavar="PICTURE",
        help="draw the result (default name: the output's, with .png)",
    )
    add("--resume", action="store_true", help="keep the results that are in the folder already, and write the others")
    add_overwrite(parser)
    add_running_options(parser)
    add_block_options(parser)


def run(options: argparse.Namespace) -> None:
    scans = scans_of(options.files, options)
    labeller = labeller_of(options)
    names = ("format", "field", "keep", "relabel", "confidence", "resume", "overwrite")
    delivery = {name: getattr(options, name) for name in names}
    labeller.label_files(scans, options.out, plot=options.plot or False, report=tell, **delivery)
