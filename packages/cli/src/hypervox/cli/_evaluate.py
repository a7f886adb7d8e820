"""`hypervox evaluate`."""

import argparse
import json
from pathlib import Path
from typing import Any

from ._options import PICTURE_SUFFIXES, add_block_options, add_running_options, check_inputs, check_outputs


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "evaluate",
        help="score a trained network on labelled scans",
        description="Print IoU by class, counted over points, and draw the confusion matrix.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("model", type=Path, metavar="MODEL", help="a checkpoint of `hypervox train`")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="labelled scans, in any point format")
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
    inputs = [options.model, *options.files]
    check_inputs(inputs)
    check_outputs([options.plot] if options.plot else [], inputs, PICTURE_SUFFIXES)

    from ._labeller import Labeller, load_model
    from ._processes import Process

    process, model = Process.current(options.device), load_model(options.model)
    with process.connected():
        scores = Labeller.from_options(model, options, process).evaluate(options.files)
    if not process.is_first:
        return
    print(json.dumps({**scores.summary(), "confusion": scores.confusion.tolist()}) if options.json else scores.table())
    if options.plot:
        from ._pictures import draw_confusion

        draw_confusion(options.plot, scores)
        if not options.json:
            print(f"drew {options.plot}")
