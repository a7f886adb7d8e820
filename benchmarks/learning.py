"""Three measurements of `hypervox train`, on a labelled LAS or LAZ scan in metres. Prints JSON.

fine-tuning  Trains on the western half and scores the eastern: a model unchanged, fine-tuned, and a fresh one.
bridges      Trains with bridges (17) as a fourth class, on the whole scan and on half, and scores each class.
memory       The peak memory of training on 20 copies of the scan, and on 200. Needs a Unix.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from field import THREE, ious, train
from streaming import measure

from hypervox import io


def halves(scan: Path, folder: Path, code: int | None = None) -> tuple[Path, Path]:
    """The scan, cut from north to south so that each side has half the points, or half of those of `code`."""
    cloud, west, east = io.read_points(scan), folder / "west.laz", folder / "east.laz"
    x = cloud.xyz[:, 0]
    is_west = x < np.median(x if code is None else x[cloud.fields["classification"] == code])
    io.write_points(west, cloud[is_west])
    io.write_points(east, cloud[~is_west])
    return west, east


def fine_tuning(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    (west, east), model = halves(options.scan, folder), folder / "model.pt"
    result = {"unchanged": ious(options.model, THREE, [east])}
    for name, start in (("fine-tuned", f"--from={options.model}"), ("fresh", f"--voxel-size={options.voxel_size}")):
        seconds = train(model, THREE, [west], start, f"--steps={options.steps}")
        result[name] = {**ious(model, THREE, [east]), "seconds": seconds}
    return result


def bridges(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    (west, east), model = halves(options.scan, folder, 17), folder / "model.pt"
    classes, result = {**THREE, "bridge": [17]}, {}
    for name, known, scored in (("its own tile", options.scan, options.scan), ("the other half", west, east)):
        seconds = train(model, classes, [known], f"--voxel-size={options.voxel_size}", f"--steps={options.steps}")
        result[name] = {**ious(model, classes, [scored]), "seconds": seconds}
    return result


def memory(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    (scans := folder / "scans").mkdir()
    flags = [f"--voxel-size={options.voxel_size}", f"--steps={options.steps}", f"--out={folder / 'model.pt'}"]
    result = {}
    for count in (20, 200):
        for number in range(count):
            shutil.copyfile(options.scan, scans / f"{number}{options.scan.suffix}")
        seconds, peak = measure(["train", str(scans), *flags, "--quiet"])
        result[f"{count} scans"] = {"peak_mib": round(peak / 2**20), "seconds": round(seconds)}
    return result


def main() -> None:
    measurements = {"fine-tuning": fine_tuning, "bridges": bridges, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("scan", type=Path)
    parser.add_argument("--model", default="aerial", help="the one to fine-tune")
    parser.add_argument("--voxel-size", type=float, default=0.5)
    parser.add_argument("--steps", type=int, default=600)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measurements[options.measurement](options, Path(folder))))


if __name__ == "__main__":
    main()
