"""The scans that the cases run on, as points and as voxel coordinates."""

import argparse
import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

SYNTAX = "[NAME=]FILE,VOXEL_SIZE[,UNITS_PER_METRE]"


class Scan(NamedTuple):
    name: str = "synthetic"
    path: Path | None = None  # None is a synthetic street.
    voxel_size: float = 0.05  # In metres.
    units_per_metre: float = 1.0

    def flags(self) -> list[str]:
        """What gives another process this scan."""
        if self.path is None:
            return []
        return [f"--scan={self.name}={self.path},{self.voxel_size},{self.units_per_metre}"]

    def points(self) -> np.ndarray:
        """float64 points in metres."""
        if self.path is None:
            return synthetic_street()
        is_numpy = self.path.suffix.lower() == ".npy"
        table = np.load(self.path) if is_numpy else np.fromfile(self.path, "<f4").reshape(-1, 4)
        return table[:, [0, 1, 2]].astype(np.float64) / self.units_per_metre

    def coordinates(self, batch: int = 1, first_turn: int = 0, most_points: int | None = None) -> np.ndarray:
        """int32 voxels in scan order, batch index first. Each further sample is the scan turned further about z.

        `most_points` keeps only a patch of that many points.
        """
        samples = [_turned_voxels(self, first_turn + index, most_points) for index in range(batch)]
        return np.concatenate([np.insert(voxels, 0, index, axis=1) for index, voxels in enumerate(samples)])


def synthetic_street(beams: int = 64, shots: int = 1900) -> np.ndarray:
    """What a spinning scanner 1.7 m above a road sees between two uneven house fronts."""
    random = np.random.default_rng(0)
    pitch, yaw = np.meshgrid(np.radians(np.linspace(-24, 2, beams)), np.linspace(-np.pi, np.pi, shots), indexing="ij")
    rays = np.stack([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)], -1)
    fronts = np.resize(random.uniform(6, 18, 40).repeat(shots // 40 + 1), shots)
    reach = np.minimum(1.7 / np.maximum(-rays[..., 2], 1e-6), fronts / np.maximum(np.abs(rays[..., 1]), 1e-6))
    return (rays * (reach + random.normal(0, 0.02, reach.shape))[..., None])[reach < 80]


def voxels_of(points: np.ndarray, size: float) -> np.ndarray:
    """The distinct voxels, in the order of their first points, with the lowest corner at the origin."""
    voxels = np.floor(points / size)
    first_rows = np.sort(np.unique(voxels, axis=0, return_index=True)[1])
    return (voxels[first_rows] - voxels.min(0)).astype(np.int32)


@functools.cache
def _turned_voxels(scan: Scan, turn: int, most_points: int | None) -> np.ndarray:
    cos, sin = np.cos(0.7 * turn), np.sin(0.7 * turn)
    rotation = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    points = scan.points()
    if most_points is not None:
        distances = np.linalg.norm(points - points[len(points) // 2], axis=1)
        points = points[np.sort(np.argsort(distances)[:most_points])]
    return voxels_of(points @ rotation, scan.voxel_size)


def parse_scan(text: str) -> Scan:
    """Reads the file too, so that a mistake shows before a long run and not in it."""
    named, *numbers = text.split(",")
    name, _, path = named.partition("=") if "=" in named else (Path(named).stem, "", named)
    if len(numbers) not in (1, 2):
        raise argparse.ArgumentTypeError(f"expected {SYNTAX}, not {text!r}")
    try:
        scan = Scan(name, Path(path).absolute(), *map(float, numbers))
        if not (scan.voxel_size > 0 and scan.units_per_metre > 0):
            raise ValueError("its voxel size and units must be positive")
        points = scan.points()
        if not len(points) or not (abs(points) < 2**30 * scan.voxel_size).all():
            raise ValueError("it has no points, or some that are NaN or out of range")
    except (EOFError, IndexError, OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"cannot use the scan {path}: {error}") from error
    return scan


_HELP = "a KITTI .bin, or a .npy with x, y and z first, and the voxel size in metres (default: a synthetic street)"


def add_scan(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scan", type=parse_scan, default=Scan(), metavar=SYNTAX, help=_HELP)


class _AnotherScan(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, scan: Scan, *_: object) -> None:
        earlier = [] if args.scans is self.default else args.scans
        if scan.name in [other.name for other in earlier]:
            parser.error(f"two scans are called {scan.name}: give each a name, as in {SYNTAX}")
        args.scans = [*earlier, scan]


def add_scans(parser: argparse.ArgumentParser) -> None:
    """`--scan` may be repeated, and gives `args.scans`."""
    options = {"type": parse_scan, "action": _AnotherScan, "default": [Scan()], "metavar": SYNTAX}
    parser.add_argument("--scan", dest="scans", help=f"repeatable: {_HELP}", **options)
