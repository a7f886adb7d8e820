"""`hypervox convert`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hypervox import io

from ._options import add_destination, check_inputs, check_outputs, destination_of
from ._scans import HDF5_SUFFIXES, chunks_of, is_streamed, naming, placed_rows, read_whole, write_whole


def add_parser(subparsers: Any) -> None:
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


def run(options: argparse.Namespace) -> None:
    source, output = options.file, destination_of(options)
    check_inputs([source])
    check_outputs([output], [source], (*io.WRITABLE_SUFFIXES, *HDF5_SUFFIXES))
    count = 0

    def counted() -> Iterator[io.PointCloud]:
        nonlocal count
        for chunk in chunks_of(source):
            count += len(chunk)
            yield chunk

    with naming(output):
        if is_streamed(source) and is_streamed(output) and options.encoding is None:
            io.write_chunks(output, counted())
        else:
            cloud = read_whole(source)
            if options.skip_nan and not isinstance(rows := placed_rows(cloud, skip_nan=True), slice):
                cloud = cloud[rows]
            write_whole(output, cloud, options.encoding)
            count = len(cloud)
    print(f"wrote {count:,} points to {output}")
