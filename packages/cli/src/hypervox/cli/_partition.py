"""`hypervox partition`."""

import argparse
from pathlib import Path

from hypervox import io, segment

from ._console import table, tell
from ._options import PICTURE_SUFFIXES, Subparsers, add_columns, add_destination, whole
from ._rewriting import HDF5_SUFFIXES, about, scan_and_output


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "partition",
        help="group a scan's points into nested superpoints",
        description="Merge like neighbours into superpoints, at several sizes. HDF5 gets superpoint_transformer's NAG "
        "layout. A point format gets the scan with the fields superpoint_1, superpoint_2 and so on.",
    )
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a scan, in any point format")
    add_destination(parser, "the HDF5, LAS, LAZ, PLY, PCD or CSV file to write")
    add(
        "--counts",
        type=lambda text: [whole(1)(part) for part in text.split(",")],
        metavar="N,...",
        help="the superpoints in each level, finest first (default: one for every 30, 150 and 750 points)",
    )
    add(
        "--features",
        metavar="NAME,...",
        help="what to keep together: shape, colour, returns or any fields (default: shape, with colour or intensity)",
    )
    add("--label-field", metavar="FIELD", help="the codes for the histograms (default: classification, or else label)")
    add(
        "--num-classes",
        type=whole(1, 1000),
        metavar="N",
        help="the histograms count the codes below N, and all others together (default: 256, or 1000 for larger codes)",
    )
    add("--plot", nargs="?", const=True, type=Path, metavar="PICTURE", help="draw the levels, by default beside OUT")
    add("--skip-nan", action="store_true", help="put points with a NaN or infinite position in no superpoint")
    add_columns(parser)


def run(options: argparse.Namespace) -> None:
    scan, output = scan_and_output(options, hdf5_kind="nag")
    picture = output.with_suffix(".png") if options.plot is True else options.plot
    segment.check_outputs([picture], [options.file], PICTURE_SUFFIXES, overwrite=options.overwrite)
    tree = segment.partition(
        scan,
        options.counts,
        features=options.features,
        label_field=options.label_field,
        num_classes=options.num_classes,
    )
    with about(output):
        if output.suffix.lower() in HDF5_SUFFIXES:
            io.write_nag(output, tree)
        else:
            numbers = {f"superpoint_{n}": tree.to_points(n, range(tree.sizes[n]), -1) for n in range(1, len(tree))}
            io.write_points(output, scan.read().with_fields(**{name: x.astype("i4") for name, x in numbers.items()}))
    rows = [(str(n), f"{len(tree[n]):,}", f"{tree[n].edges.shape[1]:,}") for n in range(1, len(tree))]
    print(table([("level", "superpoints", "edges"), *rows], ">>>"))
    tell(f"wrote the superpoints of {tree.sizes[0]:,} points to {output}")
    if picture:
        segment.draw_hierarchy(picture, tree, title=options.file.name, overwrite=options.overwrite)
        tell(f"drew {picture}")
