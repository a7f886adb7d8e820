"""`hypervox convert`."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from hypervox import io

from ._options import Subparsers, add_columns, add_destination
from ._rewriting import about, scan_and_output, write_whole


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "convert",
        help="write a point file in another format",
        description="Write a point file in the format that the new name ends in, with every field.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("file", type=Path, metavar="FILE", help="a scan, in any point format")
    add_destination(parser, "the LAS, LAZ, PLY, PCD, CSV or HDF5 file to write")
    parser.add_argument(
        "--encoding", choices=("binary", "text", "compressed"), help="of PLY and PCD; only PCD can be compressed"
    )
    parser.add_argument("--skip-nan", action="store_true", help="leave out points with a NaN or infinite position")
    add_columns(parser)


def run(options: argparse.Namespace) -> None:
    scan, output = scan_and_output(options)
    count = 0

    def counted() -> Iterator[io.PointCloud]:
        nonlocal count
        for chunk in scan.chunks():
            count += len(chunk)
            yield chunk

    with about(output):
        if {options.file.suffix.lower(), output.suffix.lower()} <= {".las", ".laz"} and options.encoding is None:
            io.write_chunks(output, counted())
        else:
            cloud = scan.read()
            if options.skip_nan and not (rows := scan.placed(cloud)).all():
                cloud = cloud[rows]
            write_whole(output, cloud, options.encoding)
            count = len(cloud)
    print(f"wrote {count:,} points to {output}")
