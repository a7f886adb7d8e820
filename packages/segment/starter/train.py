"""Train the starter model. docs/starter.md says where the IGN's files come from.

python packages/segment/starter/train.py DATA packages/segment/src/hypervox/segment/starters/aerial.pt
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from structures import BUILDING, GROUND, OTHER, VEGETATION
from surveys import LITTER, lone_hall, synthetic_survey

from hypervox import io, segment

CLASSES = {"ground": GROUND, "vegetation": [VEGETATION, 3, 4], "building": BUILDING, "other": OTHER}
SETTINGS = {"steps": 8000, "learning_rate": 0.009, "crop_voxels": 6000, "batch_size": 4}
SYNTHETIC_SEEDS = range(1500)
HALL_SEEDS = SYNTHETIC_SEEDS[::20]
DENSE = "aerial/ign_*.laz"
# Crops are drawn in proportion to a scan's size, so the real ones are listed several times, and all of them again.
COPIES = 4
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


def real_surveys(folder: Path) -> list[io.PointCloud]:
    random = np.random.default_rng(0)
    clouds = []
    for pattern, repeats in REPEATS.items():
        if not (paths := sorted(folder.glob(pattern))):
            raise SystemExit(f"{folder} has no {pattern}")
        found = [real_survey(path) for path in paths]
        clouds += found * repeats * COPIES
        if pattern == DENSE:
            clouds += [with_canal(cloud, random) for cloud in found * repeats * COPIES]
    return clouds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds aerial/ and surveys/")
    parser.add_argument("out", type=Path, help="the checkpoint to write")
    args = parser.parse_args()
    segment.check_outputs([args.out], [])
    real = real_surveys(args.data)
    clouds = [*map(synthetic_survey, SYNTHETIC_SEEDS), *map(lone_hall, HALL_SEEDS), *real]
    scans = [segment.Scan(cloud, unit="m") for cloud in clouds]
    model = segment.train(scans, 0.5, classes=CLASSES, features="intensity,returns,height", progress=True, **SETTINGS)
    model.save(args.out)


if __name__ == "__main__":
    main()
