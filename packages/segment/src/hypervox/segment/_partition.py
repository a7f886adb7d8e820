"""A scan as nested superpoints."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from hypervox import io, quantize

from ._messages import check_whole, naming, warn
from .data.classes import MAX_CLASSES, codes_of
from .data.scans import LABEL_FIELDS, Scan
from .data.units import units_of
from .inputs.fields import COLOUR, INTENSITY, columns_of, expand_names

_SHAPE = "shape"
_SHAPE_NAMES = ("linearity", "planarity", "scattering", "verticality")
_POINTS_PER_SUPERPOINT = (30, 150, 750)
_BYTE_CODES = 256


def partition(
    scan: io.PointCloud | Scan | str | os.PathLike[str],
    counts: Sequence[int] | None = None,
    *,
    features: str | Iterable[str] | None = None,
    label_field: str | None = None,
    num_classes: int | None = None,
) -> io.Hierarchy:
    """Group a scan's points into nested superpoints, by `quantize.superpoints` on all cores. It must fit in memory.

    The result is `io.Hierarchy.from_superpoints`', with positions that count from `pos_offset`. Its points have the
    four local features, and any colour as `rgb`. Those with no position are left out, and are -1 in `point_index`.
    With labels, the points have a histogram `y` as the superpoints do, which is one-hot and of uint8.

    Args:
        scan: A cloud, a file or a `Scan`.
        counts: The superpoints in each level, finest first. By default one for every 30, 150 and 750 points.
        features: What to keep together: `shape` for the local features, `colour`, `returns`, or any fields, which are
            scaled to run from 0 to 1. By default the shape, with the colour or else the intensity.
        label_field: The codes for the histograms, by default `classification` or else `label`. They steer nothing.
        num_classes: The histograms `y` have a column for each code below this, and a last one for all others. By
            default 256, or 1000 if a code needs that, so that the tiles of a survey can be batched.
    """
    if num_classes is not None:
        check_whole("num_classes", num_classes, 1, MAX_CLASSES)
    scan = scan if isinstance(scan, Scan) else Scan(scan)
    with naming(scan):
        whole = scan.read()
        cloud = whole[placed := scan.placed(whole)]
        if not len(cloud):
            raise ValueError("there are no points to group")
        counts = [max(1, len(cloud) // size) for size in _POINTS_PER_SUPERPOINT] if counts is None else counts
        labels = _labels(cloud, label_field, num_classes)
        if labels is not None and num_classes is None:
            num_classes = _BYTE_CODES if labels.max() < _BYTE_CODES else MAX_CLASSES
        threads = os.cpu_count() or 1
        # Shapes and neighbours are those on the ground, whatever units the CRS gives to the three axes.
        units = units_of(cloud, scan.unit, str(scan))
        stretch = np.ones(3) if units is None else np.divide(units.ground, units.ground[0])
        xyz = cloud.xyz * stretch
        names = _usual_features(cloud) if features is None else expand_names(features)
        columns = [_scaled(columns_of(cloud, name, slice(None))) for name in names if name != _SHAPE]
        shape = quantize.local_features(xyz, threads=threads)
        values = np.hstack([shape if _SHAPE in names else shape[:, :0], *columns])
        found = quantize.superpoints(xyz, values, counts=counts, threads=threads)
        found = replace(found, points=cloud.xyz, positions=tuple(centres / stretch for centres in found.positions))
        attributes = dict(zip(_SHAPE_NAMES, np.split(shape, len(_SHAPE_NAMES), 1), strict=True)) | _rgb(cloud)
        origin = cloud.xyz.min(0).round()
        tree = io.Hierarchy.from_superpoints(found, labels, num_classes, attributes=attributes, origin=origin)
        if labels is not None:
            tree[0].attributes["y"] = np.eye(tree[-1]["y"].shape[1], dtype=np.uint8)[tree[0]["y"]]
    return tree if placed.all() else replace(tree, point_index=np.where(placed, placed.cumsum() - 1, -1))


def _varies(cloud: io.PointCloud, names: Sequence[str]) -> bool:
    fields = [cloud.fields.get(name) for name in names]
    is_usable = all(x is not None and x.ndim == 1 and x.dtype.kind in "iuf" and np.isfinite(x).all() for x in fields)
    return is_usable and any(x is not None and x.min() < x.max() for x in fields)


def _usual_features(cloud: io.PointCloud) -> list[str]:
    return [_SHAPE, *next((names for names in (COLOUR, (INTENSITY,)) if _varies(cloud, names)), ())]


def _scaled(columns: np.ndarray) -> np.ndarray:
    """From 0 to 1, so that a few extreme values do not flatten the rest."""
    least, low, high, most = np.quantile(columns, [0, 0.01, 0.99, 1], axis=0)
    low, high = np.where(low < high, [low, high], [least, most])
    return ((columns - low) / np.where(low < high, high - low, 1)).clip(0, 1).astype(np.float32)


def _rgb(cloud: io.PointCloud) -> dict[str, np.ndarray]:
    """As bytes, whether the scan's colours run to 1, 255 or 65535."""
    if not _varies(cloud, COLOUR):
        return {}
    colours = np.column_stack([cloud.fields[name] for name in COLOUR])
    full = 65535 if colours.max() > 255 else 1 if colours.dtype.kind == "f" and colours.max() <= 1 else 255
    return {"rgb": (colours * (255 / full)).round().clip(0, 255).astype(np.uint8)}


def _labels(cloud: io.PointCloud, given: str | None, num_classes: int | None) -> np.ndarray | None:
    field = given or next((name for name in LABEL_FIELDS if name in cloud.fields), None)
    if field is None:
        return None
    codes = np.nan_to_num(codes_of(cloud, field), nan=-1)
    if num_classes is None and codes.max() >= MAX_CLASSES:
        warn(f"no histograms of {field!r}: its codes reach {codes.max():.0f}, and must be below {MAX_CLASSES}")
        return None
    return codes.astype(np.int64)
