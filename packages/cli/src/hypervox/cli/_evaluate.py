"""`hypervox evaluate`."""

import argparse
import json
from pathlib import Path

from hypervox import segment

from ._console import tell
from ._options import (
    PICTURE_SUFFIXES,
    Subparsers,
    add_block_options,
    add_model_and_scans,
    add_running_options,
    labeller_of,
    scans_of,
)


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "evaluate",
        help="score a trained network on labelled scans",
        description="Print IoU by class, counted over points, and draw the confusion matrix.",
    )
    parser.set_defaults(run=run)
    add_model_and_scans(parser, "labelled scans")
    default = Path("confusion.png")
    parser.add_argument(
        "--plot",
        nargs="?",
        type=Path,
        const=default,
        default=default,
        metavar="PICTURE",
        help="where to draw the matrix (default: %(default)s)",
    )
    parser.add_argument("--no-plot", dest="plot", action="store_const", const=None, help="draw nothing")
    parser.add_argument("--json", action="store_true", help="print the scores and the matrix as JSON")
    add_running_options(parser)
    add_block_options(parser)


def run(options: argparse.Namespace) -> None:
    scans = scans_of(options.files, options)
    segment.check_outputs([options.plot], [Path(options.model), *(scan.path for scan in scans)], PICTURE_SUFFIXES)
    labeller = labeller_of(options)
    scores = labeller.evaluate(scans)
    if not labeller.is_first:
        return
    tell(json.dumps(scores.summary()) if options.json else scores)
    if options.plot:
        scores.draw(options.plot)
        if not options.json:
            tell(f"drew {options.plot}")
