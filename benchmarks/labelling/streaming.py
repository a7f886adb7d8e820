"""Time and peak memory of `hypervox predict` on surveys of several sizes, made by repeating a scan on a grid.

Without `--tiles` and `--model`, it uses the synthetic scene and the model of `hypervox demo`.
"""

import argparse
import math
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hypervox import io

from ..common import Results
from .command import hypervox


def repeated(tiles: list[Path], count: int, shuffle: bool) -> Iterator[io.PointCloud]:
    """`count` points: copies of the joined tiles, edge to edge, that fill about a square."""
    clouds = [io.read_points(tile) for tile in tiles]
    fields = {name: np.concatenate([cloud.fields[name] for cloud in clouds]) for name in clouds[0].fields}
    scan = replace(clouds[0], xyz=np.concatenate([cloud.xyz for cloud in clouds]), fields=fields, grid=None)
    pitch = np.ceil(np.ptp(scan.xyz, axis=0)) * (1, 1, 0)
    copies = math.ceil(count / len(scan))
    columns = math.ceil(math.sqrt(copies * pitch[1] / pitch[0]))
    random = np.random.default_rng(0)
    # Shuffled, each point of each pass goes to another copy, so that every part of the file covers the whole area.
    order = random.permutation(len(scan)) if shuffle else np.arange(len(scan))
    shifts = random.integers(copies, size=len(scan)) if shuffle else np.zeros(len(scan), int)
    scan = scan[order]
    for number in range(copies):
        row, column = np.divmod((number + shifts) % copies, columns)
        moved = replace(scan, xyz=scan.xyz + pitch * np.column_stack([column, row, 0 * row]))
        yield moved[: count - number * len(scan)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tiles", nargs="+", type=Path, help="adjoining scans with the same fields")
    parser.add_argument("--model", type=Path, help="a checkpoint of `hypervox train`")
    parser.add_argument("--points", nargs="+", type=float, default=[5e5, 2e6], help="the surveys' sizes")
    parser.add_argument("--shuffle", action="store_true", help="store the points in no spatial order")
    parser.add_argument("--block-size", type=int, default=512)
    parser.add_argument("--device", default="cpu")


def run(args: argparse.Namespace) -> Results:
    runs = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not (args.tiles and args.model):
            hypervox("demo", f"--out={folder}", "--steps=20")
        tiles, model = args.tiles or [folder / "synthetic-test.laz"], args.model or folder / "model.pt"
        survey, labelled = folder / "survey.laz", folder / "labelled.laz"
        flags = [f"--out={labelled}", "--overwrite", f"--block-size={args.block_size}", f"--device={args.device}"]
        for count in map(int, args.points):
            io.write_chunks(survey, repeated(tiles, count, args.shuffle))
            seconds, peak = hypervox("predict", model, survey, *flags)
            runs.append(
                {
                    "points": next(io.read_chunks(labelled, 1)).header.point_count,
                    "seconds": round(seconds, 2),
                    "seconds_per_million": round(seconds / count * 1e6, 3),
                    "peak_gb": round(peak / 1e9, 3),
                }
            )
    source = [tile.name for tile in args.tiles] if args.tiles else "synthetic"
    settings = {name: getattr(args, name) for name in ("shuffle", "block_size", "device")}
    yield {"input": source, **settings, "runs": runs}
