"""Time `voxelize`, with index and inverse, against `numpy.unique` on ravelled keys."""

import argparse
import math

import numpy as np

from hypervox.io import read_points
from hypervox.quantize import voxelize

from ..common import Results
from ..common.timing import Step, best_seconds


def synthetic_terrain(count: int = 400_000) -> np.ndarray:
    """Rolling ground under scattered vegetation, at about 25 points a square metre."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, math.sqrt(count / 25), (2, count))
    z = 3 * np.sin(x / 17) * np.cos(y / 23) + (rng.random(count) < 0.3) * rng.uniform(0, 12, count)
    return np.column_stack([x, y, z])


def tile(scan: np.ndarray, count: int) -> np.ndarray:
    """`count` points: copies of the scan side by side, so that the share of distinct voxels stays the scan's."""
    points = np.empty((count, 3))
    across = math.ceil(math.sqrt(count / len(scan)))
    pitch = np.ceil(np.ptp(scan, axis=0)) + 1
    for copy, start in enumerate(range(0, count, len(scan))):
        points[start : start + len(scan)] = scan[: count - start] + pitch * (copy % across, copy // across, 0)
    return points


def ravelled_keys(points: np.ndarray, size: float) -> np.ndarray:
    x, y, z = (np.floor(column / size).astype(np.int64) for column in points.T)
    return ((x - x.min()) * (np.ptp(y) + 1) + (y - y.min())) * (np.ptp(z) + 1) + (z - z.min())


def compare(points: np.ndarray, size: float, repeats: int) -> dict[str, float]:
    keys, voxels = ravelled_keys(points, size), voxelize(points, size)
    if not np.array_equal(np.sort(np.unique(keys, return_index=True)[1]), voxels.index):
        raise SystemExit("voxelize and numpy.unique disagree")
    rng = np.random.default_rng(0)
    features = rng.random((len(points), 3), np.float32)
    labels = (points[:, 2] + rng.normal(0, size / 2, len(points)) > np.median(points[:, 2])).astype(np.uint8)
    jobs: dict[str, Step] = {
        "voxelize": lambda: voxelize(points, size),
        "numpy": lambda: np.unique(ravelled_keys(points, size), return_index=True, return_inverse=True),
        "numpy_unique_alone": lambda: np.unique(keys, return_index=True, return_inverse=True),
        "voxelize_with_features_and_labels": lambda: voxelize(points, size, features, labels),
    }
    seconds = best_seconds(jobs, repeats)
    return {
        "points": len(points),
        "voxels": len(voxels),
        **{f"{name}_ms": round(1e3 * value, 1) for name, value in seconds.items()},
        "speedup": round(seconds["numpy"] / seconds["voxelize"], 2),
        "speedup_over_unique_alone": round(seconds["numpy_unique_alone"] / seconds["voxelize"], 2),
    }


def nanoseconds_per_point(points: np.ndarray, size: float) -> float:
    (taken,) = best_seconds({"voxelize": lambda: voxelize(points, size)}, 1).values()
    return round(1e9 * taken / len(points), 1)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", nargs="+", help="point files, which are joined (default: synthetic terrain)")
    parser.add_argument("--size", type=float, default=0.5, help="the edge of a voxel")
    parser.add_argument("--points", type=int, default=1_200_000, help="the input is tiled to this many points")
    parser.add_argument("--scaling", type=int, nargs="*", default=[], help="other numbers of points to time")
    parser.add_argument("--shuffle", action="store_true", help="put the scan's points in random order")
    parser.add_argument("--repeats", type=int, default=5)


def run(args: argparse.Namespace) -> Results:
    scan = np.concatenate([read_points(path).xyz for path in args.input]) if args.input else synthetic_terrain()
    scan = scan[np.isfinite(scan).all(axis=1)]
    if args.shuffle:
        scan = np.random.default_rng(0).permutation(scan)
    report = {
        "input": args.input or "synthetic",
        "size": args.size,
        **compare(tile(scan, args.points), args.size, args.repeats),
        "ns_per_point": {count: nanoseconds_per_point(tile(scan, count), args.size) for count in args.scaling},
    }
    yield report
