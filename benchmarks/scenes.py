"""Scans for the benchmarks, as voxel coordinates. NumPy alone, so that a peer's interpreter can run it."""

import argparse
from pathlib import Path

import numpy as np


def add_scene_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scan", type=Path, help="KITTI .bin, or .npy with x, y, z first (default: a synthetic street)"
    )
    parser.add_argument("--voxel-size", type=float, default=0.05, help="in metres")
    parser.add_argument("--units-per-metre", type=float, default=1.0, help="1000 for a scan in millimetres")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--shuffle", action="store_true", help="rows in random order")


def synthetic_street(beams: int = 64, shots: int = 1900) -> np.ndarray:
    """What a spinning scanner 1.7 m above a road sees between two uneven house fronts."""
    random = np.random.default_rng(0)
    pitch, yaw = np.meshgrid(np.radians(np.linspace(-24, 2, beams)), np.linspace(-np.pi, np.pi, shots), indexing="ij")
    rays = np.stack([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)], -1)
    fronts = np.resize(random.uniform(6, 18, 40).repeat(shots // 40 + 1), shots)
    reach = np.minimum(1.7 / np.maximum(-rays[..., 2], 1e-6), fronts / np.maximum(np.abs(rays[..., 1]), 1e-6))
    return (rays * (reach + random.normal(0, 0.02, reach.shape))[..., None])[reach < 80]


def load_points(scan: Path | None, units_per_metre: float = 1.0) -> np.ndarray:
    """float64 points in metres."""
    if scan is None:
        return synthetic_street()
    table = np.load(scan) if scan.suffix.lower() == ".npy" else np.fromfile(scan, "<f4").reshape(-1, 4)
    return table[:, :3].astype(np.float64) / units_per_metre


def voxel_coordinates(points: np.ndarray, voxel: float, batch: int) -> np.ndarray:
    """Batched unique voxels, in scan order. Each further sample is the scan turned about z."""
    samples = []
    for index in range(batch):
        c, s = np.cos(0.7 * index), np.sin(0.7 * index)
        cells = np.floor(points @ np.array([[c, s, 0], [-s, c, 0], [0, 0, 1]]) / voxel)
        cells = cells[np.sort(np.unique(cells, axis=0, return_index=True)[1])]
        samples.append(np.column_stack([np.full(len(cells), index), cells - cells.min(0)]))
    return np.concatenate(samples).astype(np.int32)


def scene_cells(args: argparse.Namespace) -> np.ndarray:
    cells = voxel_coordinates(load_points(args.scan, args.units_per_metre), args.voxel_size, args.batch)
    return np.random.default_rng(0).permutation(cells) if args.shuffle else cells
