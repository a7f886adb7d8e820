"""Train the starter model. docs/starter.md says where the IGN's files come from.

python packages/segment/starter/train.py DATA packages/segment/src/hypervox/segment/starters/aerial.pt
"""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from structures import BUILDING, GROUND, OTHER, VEGETATION
from surveys import LITTER, lone_hall, synthetic_survey

from hypervox import io, segment
from hypervox.segment.recipes.current import Recipe

CLASSES = {"ground": GROUND, "vegetation": [VEGETATION, 3, 4], "building": BUILDING, "other": OTHER}
FIRST_ROUND = {"steps": 8000, "learning_rate": 0.009, "crop_voxels": 6000, "batch_size": 4}
# The network sees farther than a small crop of a dense scan goes, and has to learn what lies there.
SECOND_ROUND = {"steps": 160, "learning_rate": 0.0003, "crop_voxels": 24_000, "batch_size": 3}
DENSE = "aerial/ign_*.laz"
# Crops are drawn in proportion to a scan's size, so the real ones are listed several times.
REPEATS = {
    DENSE: 3,
    "surveys/ign_thinned_town.laz": 2,
    "surveys/ign_thinned_1km.laz": 2,
    "surveys/ign_thinned_forest.laz": 3,
    "surveys/ign_rural.laz": 1,
}
# Bridges, and the IGN's own codes for structures, artefacts and doubtful buildings. None is ground.
_TAUGHT_AS_OTHER = (17, 64, 65, 67)
_LOW_VEGETATION = 3
_NO_LABEL = 0


def real_survey(path: Path) -> io.PointCloud:
    """Grass is left unlabelled, since other surveys' ground is as rough as it, and all other plants get one code."""
    cloud = io.read_points(path)
    codes = cloud.fields["classification"].copy()
    ground = cloud.xyz[codes == GROUND]
    low = np.flatnonzero(codes == _LOW_VEGETATION)
    _, nearest = KDTree(ground[:, :2]).query(cloud.xyz[low, :2])
    codes[low[cloud.xyz[low, 2] - ground[nearest, 2] < LITTER]] = _NO_LABEL
    codes[np.isin(codes, CLASSES["vegetation"])] = VEGETATION
    codes[np.isin(codes, _TAUGHT_AS_OTHER)] = OTHER
    return cloud.with_fields(classification=codes)


def with_canal(cloud: io.PointCloud, random: np.random.Generator) -> io.PointCloud:
    """A level tile, without the echoes from the ground and from low things in a straight band. Crowns hang over it."""
    angle = random.uniform(0, np.pi)
    across = (cloud.xyz[:, :2] - cloud.xyz[:, :2].mean(0)) @ [np.cos(angle), np.sin(angle)]
    ground = cloud.xyz[cloud.fields["classification"] == GROUND, 2]
    is_low = cloud.xyz[:, 2] < np.quantile(ground, 0.95) + 1
    return cloud[~(is_low & (np.abs(across + random.uniform(-15, 15)) < random.uniform(3, 12)))]


def real_surveys(folder: Path, copies: int) -> list[io.PointCloud]:
    random = np.random.default_rng(0)
    clouds = []
    for pattern, repeats in REPEATS.items():
        if not (paths := sorted(folder.glob(pattern))):
            raise SystemExit(f"{folder} has no {pattern}")
        found = [real_survey(path) for path in paths]
        clouds += found * repeats * copies
        if pattern == DENSE:
            clouds += [with_canal(cloud, random) for cloud in found * repeats * copies]
    return clouds


def in_metres(*groups: Iterable[io.PointCloud]) -> list[segment.Scan]:
    return [segment.Scan(cloud, unit="m") for group in groups for cloud in group]


def first_round(folder: Path) -> segment.Model:
    real = real_surveys(folder, 4)
    scans = in_metres(map(synthetic_survey, range(1500)), map(lone_hall, range(0, 1500, 20)), real)
    features = "intensity,returns,height"
    return segment.train(scans, 0.5, classes=CLASSES, features=features, progress=True, **FIRST_ROUND)


class Settled(Recipe):
    """The second round goes on as the first ended: with frozen batch norms, and with the stakes."""

    settles_after = 0.0


def second_round(folder: Path, model: segment.Model) -> segment.Model:
    halls = (lone_hall(seed, walls=seed % 3 > 0) for seed in range(1500, 1545))
    scans = in_metres(map(synthetic_survey, range(1500, 1750)), halls, real_surveys(folder, 1))
    return segment.train(scans, start=replace(model, recipe=Settled()), progress=True, **SECOND_ROUND)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds aerial/ and surveys/")
    parser.add_argument("out", type=Path, help="the checkpoint to write")
    args = parser.parse_args()
    segment.check_outputs([args.out], [])
    second_round(args.data, first_round(args.data)).save(args.out)


if __name__ == "__main__":
    main()
