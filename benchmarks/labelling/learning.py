"""Three measurements of `hypervox train`, on a labelled LAS or LAZ scan in metres.

fine-tuning  Trains on the western half and scores the eastern: a model unchanged, fine-tuned, and a fresh one.
bridges      Trains with bridges (17) as a fourth class, on the whole scan and on half, and scores each class.
memory       The peak memory of training on 20 copies of the scan, and on 200.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np

from hypervox import io

from ..common import Results, Row
from .command import THREE, hypervox, ious, train


def halves(scan: Path, folder: Path, code: int | None = None) -> tuple[Path, Path]:
    """The scan, cut from north to south so that each side has half the points, or half of those of `code`."""
    cloud, west, east = io.read_points(scan), folder / "west.laz", folder / "east.laz"
    x = cloud.xyz[:, 0]
    is_west = x < np.median(x if code is None else x[cloud.fields["classification"] == code])
    io.write_points(west, cloud[is_west])
    io.write_points(east, cloud[~is_west])
    return west, east


def fine_tuning(args: argparse.Namespace, folder: Path) -> Row:
    (west, east), model = halves(args.scan, folder), folder / "model.pt"
    result = {"unchanged": ious(args.model, THREE, [east])}
    for name, start in (("fine-tuned", f"--from={args.model}"), ("fresh", f"--voxel-size={args.voxel_size}")):
        seconds = train(model, THREE, [west], start, f"--steps={args.steps}")
        result[name] = {**ious(model, THREE, [east]), "seconds": seconds}
    return result


def bridges(args: argparse.Namespace, folder: Path) -> Row:
    (west, east), model = halves(args.scan, folder, 17), folder / "model.pt"
    classes, result = {**THREE, "bridge": [17]}, {}
    for name, known, scored in (("its own tile", args.scan, args.scan), ("the other half", west, east)):
        seconds = train(model, classes, [known], f"--voxel-size={args.voxel_size}", f"--steps={args.steps}")
        result[name] = {**ious(model, classes, [scored]), "seconds": seconds}
    return result


def memory(args: argparse.Namespace, folder: Path) -> Row:
    (scans := folder / "scans").mkdir()
    flags = [f"--voxel-size={args.voxel_size}", f"--steps={args.steps}", f"--out={folder / 'model.pt'}", "--overwrite"]
    result = {}
    for count in (20, 200):
        for number in range(count):
            shutil.copyfile(args.scan, scans / f"{number}{args.scan.suffix}")
        seconds, peak = hypervox("train", scans, *flags)
        result[f"{count} scans"] = {"peak_mib": round(peak / 2**20), "seconds": round(seconds)}
    return result


MEASUREMENTS = {"fine-tuning": fine_tuning, "bridges": bridges, "memory": memory}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("measurement", choices=MEASUREMENTS)
    parser.add_argument("scan", type=Path)
    parser.add_argument("--model", default="aerial", help="the one to fine-tune")
    parser.add_argument("--voxel-size", type=float, default=0.5)
    parser.add_argument("--steps", type=int, default=600)


def run(args: argparse.Namespace) -> Results:
    with tempfile.TemporaryDirectory() as folder:
        yield MEASUREMENTS[args.measurement](args, Path(folder))
