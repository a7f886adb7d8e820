"""`hypervox evaluate`."""

import argparse
import itertools
import json
from pathlib import Path

from hypervox import segment

from ._console import tell, warn
from ._options import (
    PICTURE_SUFFIXES,
    Subparsers,
    add_block_options,
    add_model_and_scans,
    add_overwrite,
    add_running_options,
    labeller_of,
    scans_of,
)

_PICTURE = Path("confusion.png")


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "evaluate",
        help="score a trained network on labelled scans",
        description="Print IoU by class, counted over points, and draw the confusion matrix.",
    )
    parser.set_defaults(run=run)
    add_model_and_scans(parser, "labelled scans")
    parser.add_argument(
        "--plot",
        nargs="?",
        type=Path,
        const=True,
        default=True,
        metavar="PICTURE",
        help="where to draw the matrix (default: confusion.png, or confusion-2.png and so on if that is taken)",
    )
    parser.add_argument("--no-plot", dest="plot", action="store_const", const=None, help="draw nothing")
    parser.add_argument("--json", action="store_true", help="print the scores and the matrix as JSON")
    add_overwrite(parser)
    add_running_options(parser)
    add_block_options(parser)


def run(options: argparse.Namespace) -> None:
    scans = scans_of(options.files, options)
    picture = _default_picture(options.overwrite) if options.plot is True else options.plot
    inputs = [Path(options.model), *(scan.path for scan in scans)]
    segment.check_outputs([picture], inputs, PICTURE_SUFFIXES, overwrite=options.overwrite)
    labeller = labeller_of(options)
    scores = labeller.evaluate(scans)
    if not labeller.is_first:
        return
    tell(json.dumps(scores.summary()) if options.json else scores)
    if picture:
        scores.draw(picture, overwrite=options.overwrite)
        if not options.json:
            tell(f"drew {picture}")
        elif options.plot is True and picture != _PICTURE:
            warn(f"drew {picture}, since {_PICTURE} exists")


def _default_picture(overwrite: bool) -> Path:
    """The user chose no name, so one that is taken is no reason to stop."""
    numbered = (_PICTURE.with_stem(f"{_PICTURE.stem}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([_PICTURE], numbered) if overwrite or not path.exists())
