"""`hypervox voxelize`."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from hypervox import io, quantize

from ._console import crs_name
from ._options import Subparsers, add_columns, add_destination, positive
from ._rewriting import LABEL_FIELDS, about, scan_and_output, write_whole

_COUNT = "count"
_MEASUREMENTS = ("intensity", "red", "green", "blue", "alpha", "nir", "scan_angle", "scan_angle_rank")


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "voxelize",
        help="thin a scan to one point for each voxel",
        description="Write one point for each occupied voxel. Measurements are averaged, labels and other codes take "
        f"the majority, and the field {_COUNT} has the number of points merged.",
    )
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a scan, in any point format")
    add_destination(parser, "the LAS, LAZ, PLY, PCD, CSV or HDF5 file to write")
    add("--voxel-size", type=_sizes, required=True, metavar="SIZE", help="a voxel's edge, or three as X,Y,Z")
    add(
        "--keep",
        choices=("mean", "centre", "first"),
        default="mean",
        help="the points' mean, the voxel's centre, or its first point with that point's own fields (default: mean)",
    )
    add("--label-field", metavar="FIELD", help="a field of labels, not to be averaged even if it holds floats")
    add("--skip-nan", action="store_true", help="leave out points with a NaN or infinite position")
    add_columns(parser)


def _sizes(text: str) -> list[float]:
    if text.count(",") not in (0, 2):
        raise argparse.ArgumentTypeError(f"must be one size, or three as X,Y,Z, not {text!r}")
    return [positive(part) for part in text.split(",")]


def run(options: argparse.Namespace) -> None:
    scan, output = scan_and_output(options)
    with about(options.file):
        cloud = scan.read()
        if options.label_field and options.label_field not in cloud.fields:
            raise ValueError(f"there is no field {options.label_field!r}; it has {', '.join(cloud.fields) or 'none'}")
        if len(options.voxel_size) == 1 and _is_in_degrees(cloud):
            raise ValueError(
                f"its CRS, {crs_name(str(cloud.crs))}, has x and y in degrees, but not z; "
                "give --voxel-size as X,Y,Z, or project the points first"
            )
        cloud = cloud[scan.placed(cloud)]
        thinned = _thinned(cloud, np.array(options.voxel_size), options.keep, {options.label_field, *LABEL_FIELDS})
    with about(output):
        write_whole(output, thinned)
    print(f"wrote {len(thinned):,} voxels of {len(cloud):,} points to {output}")


def _is_in_degrees(cloud: io.PointCloud) -> bool:
    try:
        units = cloud.units
    except ValueError:  # a CRS that is not understood says nothing
        return False
    return units is not None and units.horizontal is None


def _thinned(cloud: io.PointCloud, size: np.ndarray, keep: str, label_fields: set[str]) -> io.PointCloud:
    # Cells count from the first point's, since fine voxels at map coordinates lie outside int32.
    with np.errstate(over="ignore", invalid="ignore"):
        cells = np.floor(cloud.xyz / size)
        relative = cells - cells[:1]
    if not np.abs(relative).max(initial=0) < 2**31:
        raise ValueError("the coordinates are out of range: they span 2**31 voxels or more")
    voxels = quantize.voxelize(relative, 1)
    result = cloud[voxels.index]
    if keep != "first":
        # Grouping by voxel number is quicker than by cell.
        numbers = voxels.inverse[:, None]
        for name, values in cloud.fields.items():
            is_measured = values.dtype.kind == "f" or (name in _MEASUREMENTS and values.dtype.kind in "iu")
            if is_measured and name not in label_fields:
                mean = quantize.voxelize(numbers, 1, values.astype(np.float64)).features
                result.fields[name] = (mean if values.dtype.kind == "f" else mean.round()).astype(values.dtype)
            elif (values != result.fields[name][voxels.inverse]).any():
                result.fields[name] = quantize.voxelize(numbers, 1, labels=values).labels
        centres = (cells[voxels.index] + 0.5) * size
        result = replace(result, xyz=centres if keep == "centre" else quantize.voxelize(numbers, 1, cloud.xyz).features)
    name = _COUNT
    while name in result.fields:
        name = f"voxel_{name}"
    return result.with_fields(**{name: voxels.counts.astype(np.uint32)})
