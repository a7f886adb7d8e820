"""Time and peak memory of `hypervox predict` on surveys of several sizes, made by repeating a scan on a grid.

    python benchmarks/streaming.py --tiles survey/*.laz --model model.pt --points 4e6 40e6

Without `--tiles` and `--model`, it uses the synthetic scene and the model of `hypervox demo`. Needs a Unix.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hypervox import io

COMMAND = [sys.executable, "-m", "hypervox.cli"]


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


def measure(arguments: list[str]) -> tuple[float, int]:
    """The seconds and the peak resident bytes of one command, start-up included."""
    began = time.perf_counter()
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"hypervox {' '.join(arguments)} failed")
    return time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tiles", nargs="+", type=Path, help="adjoining scans with the same fields")
    parser.add_argument("--model", type=Path, help="a checkpoint of `hypervox train`")
    parser.add_argument("--points", nargs="+", type=float, default=[5e5, 2e6], help="the surveys' sizes")
    parser.add_argument("--shuffle", action="store_true", help="store the points in no spatial order")
    parser.add_argument("--block-size", type=int, default=512)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    runs = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not (options.tiles and options.model):
            measure(["demo", f"--out={folder}", "--steps=20", "--quiet"])
        tiles, model = options.tiles or [folder / "synthetic-test.laz"], options.model or folder / "model.pt"
        survey, labelled = folder / "survey.laz", folder / "labelled.laz"
        flags = [f"--out={labelled}", f"--block-size={options.block_size}", f"--device={options.device}", "--quiet"]
        for count in map(int, options.points):
            io.write_chunks(survey, repeated(tiles, count, options.shuffle))
            seconds, peak = measure(["predict", str(model), str(survey), *flags])
            runs.append(
                {
                    "points": next(io.read_chunks(labelled, 1)).header.point_count,
                    "seconds": round(seconds, 2),
                    "seconds_per_million": round(seconds / count * 1e6, 3),
                    "peak_gb": round(peak / 1e9, 3),
                }
            )
    source = [tile.name for tile in options.tiles] if options.tiles else "synthetic"
    settings = {name: getattr(options, name) for name in ("shuffle", "block_size", "device")}
    print(json.dumps({"input": source, **settings, "runs": runs}))


if __name__ == "__main__":
    main()
