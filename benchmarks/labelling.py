"""How labelling fares on what a survey office really gets, with the default settings.

    python benchmarks/labelling.py DATA conditions six fine_tuning bridges memory

DATA has the public scans: six LiDAR HD tiles in `aerial`, and `saint_barthelemy.laz` and `ign_thinned_1km.laz` in
`surveys`. Models train on the first four tiles. Each trial prints one line of JSON, with mean IoUs unless it says
otherwise. Scans are labelled one at a time, with their classes wiped. `memory` needs a Unix.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import laspy
import numpy as np
import pyproj
from streaming import measure

from hypervox import io, segment

THREE = {"ground": [2], "vegetation": [5, 3, 4], "building": [6]}
SIX = {"other": [1, 64], "ground": [2], "low": [3], "medium": [4], "high": [5], "building": [6]}
CONDITIONS = ("clean", "noise", "slope", "hills", "thinned", "other_sensor", "feet")


def under(condition: str, cloud: io.PointCloud, random: np.random.Generator) -> io.PointCloud:
    xyz, fields = cloud.xyz.copy(), {name: values.copy() for name, values in cloud.fields.items()}
    x, y = (xyz - xyz.min(0))[:, :2].T
    cloud = replace(cloud, xyz=xyz, fields=fields)
    match condition:
        case "noise":
            rows = random.choice(np.flatnonzero(fields["classification"] == 2), 25, replace=False)
            xyz[rows, 2] += np.concatenate([-random.uniform(3, 20, 20), random.uniform(60, 200, 5)])
            fields["classification"][rows] = 7
        case "slope":
            xyz[:, 2] += 0.3 * x
        case "hills":
            xyz[:, 2] += 2 * (np.sin(x * np.pi / 30) + np.cos(y * np.pi / 30))
        case "thinned":
            return cloud[random.random(len(cloud)) < 0.25]
        case "other_sensor":
            fields["intensity"] = np.minimum(fields["intensity"] * 10.0, 65535)
        case "feet":
            cloud.xyz, cloud.header = (xyz * 3937 / 1200).round(2), laspy.LasHeader(version="1.4", point_format=6)
            cloud.header.add_crs(pyproj.CRS("EPSG:2263"))
    return cloud


def scored(model: segment.Model, clouds: list[io.PointCloud], views: int = 1) -> segment.Scores:
    scores, labeller = segment.Scores(model.classes), segment.Labeller(model, views=views)
    for cloud in clouds:
        wiped = cloud.with_fields(classification=np.zeros(len(cloud), np.uint8))
        scores.add(cloud.fields["classification"], labeller.label(wiped).fields["classification"])
    return scores


def halves(cloud: io.PointCloud) -> tuple[io.PointCloud, io.PointCloud]:
    west = cloud.xyz[:, 0] < (cloud.xyz[:, 0].min() + cloud.xyz[:, 0].max()) / 2
    return cloud[west], cloud[~west]


class Trials:
    def __init__(self, data: Path, models: Path) -> None:
        self._data, self._models, self._tiles = data, models, sorted(data.glob("aerial/*.laz"))
        self._unseen = [io.read_points(tile) for tile in self._tiles[4:]]
        self._island = io.read_points(data / "surveys/saint_barthelemy.laz")

    def _model(self, name: str, classes: dict[str, list[int]]) -> segment.Model:
        return segment.train(self._tiles[:4], 0.5, classes=classes, out=self._models / f"{name}.pt", resume=True)

    def conditions(self) -> dict[str, Any]:
        model, found = self._model("three", THREE), {}
        for name in CONDITIONS:
            random = np.random.default_rng(0)
            found[name] = scored(model, [under(name, tile, random) for tile in self._unseen]).mean_iou
        return found | {
            "saint_barthelemy": scored(model, [self._island]).mean_iou,
            "clean_in_4_views": scored(model, self._unseen, views=4).mean_iou,
            "clean_in_full": scored(model, self._unseen).summary(),
        }

    def six(self) -> dict[str, Any]:
        scores = scored(self._model("six", SIX), self._unseen)
        return {"mean_iou": scores.mean_iou, "iou": scores.iou}

    def fine_tuning(self, steps: int = 100) -> dict[str, Any]:
        """Train on the west half of St Barthelemy, and score the east."""
        (west, east), model = halves(self._island), self._model("three", THREE)
        models = {
            "unchanged": model,
            "fine_tuned": segment.train(west, start=model, steps=steps),
            "fresh": segment.train(west, 0.5, classes=THREE, steps=steps),
        }
        return {name: scored(model, [east]).mean_iou for name, model in models.items()}

    def bridges(self) -> dict[str, Any]:
        """IoU by class, on the scan that was trained on."""
        cloud = io.read_points(self._data / "surveys/ign_thinned_1km.laz")
        return scored(segment.train(cloud, 2, classes=THREE | {"bridge": [17]}, steps=300), [cloud]).iou

    def memory(self) -> dict[str, Any]:
        """The peak gigabytes of 20 steps on a folder of so many scans."""
        peaks = {}
        for count in (20, 200):
            with tempfile.TemporaryDirectory() as folder:
                for number in range(count):
                    Path(folder, f"{number}.laz").symlink_to(self._tiles[number % len(self._tiles)].resolve())
                command = ["train", folder, "--voxel-size=0.5", "--steps=20", "--quiet", f"--out={folder}/model.pt"]
                peaks[str(count)] = measure(command)[1] / 1e9
        return peaks

    def starter(self) -> dict[str, Any]:
        """IoU by class of the starter model. St Barthelemy's class 1 is mostly ground, so it is not scored."""
        model, island = segment.Model.load("aerial"), self._island
        codes = island.fields["classification"]
        island = island.with_fields(classification=np.where(np.isin(codes, (2, 5, 6)), codes, np.nan))
        scans = {
            "own_tiles": [io.read_points(tile) for tile in self._tiles],
            "saint_barthelemy": [island],
            "saint_barthelemy_positions_only": [
                replace(island, fields={"classification": island.fields["classification"]})
            ],
            "thinned_1km": [io.read_points(self._data / "surveys/ign_thinned_1km.laz")],
        }
        return {name: scored(model, clouds).iou for name, clouds in scans.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of public scans")
    parser.add_argument("trials", nargs="+", choices=[name for name in vars(Trials) if not name.startswith("_")])
    parser.add_argument("--models", type=Path, help="keep the trained models in this folder, and use those in it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trials = Trials(options.data, options.models or Path(folder))
        for name in options.trials:
            began = time.process_time()
            found = json.loads(json.dumps(getattr(trials, name)()), parse_float=lambda text: round(float(text), 3))
            print(json.dumps({name: found, "cpu_seconds": round(time.process_time() - began)}), flush=True)


if __name__ == "__main__":
    main()
