"""`hypervox export`."""

import argparse
import logging
import warnings
from pathlib import Path

from hypervox import segment

from ._console import tell
from ._options import Subparsers, add_model, add_overwrite


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "export",
        help="write a trained network as an ONNX file",
        description="Write a file that labels raw points in any ONNX runtime, with neither torch nor hypervox.",
    )
    parser.set_defaults(run=run)
    add_model(parser)
    parser.add_argument("--out", type=Path, required=True, help="the file to write, such as model.onnx")
    add_overwrite(parser)


def run(options: argparse.Namespace) -> None:
    export = segment.export  # This imports torch, which sets its loggers' levels.
    # torch's exporter speaks of torchvision, and of its own future.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        columns = export(options.model, options.out, overwrite=options.overwrite)
    tell(f"wrote {options.out}: it takes xyz, and fields with the columns {', '.join(columns) or '(none)'}")
