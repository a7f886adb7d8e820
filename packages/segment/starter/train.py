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
# The seeds of each round's synthetic surveys and of its lone halls, and its settings. Each round starts from the one
# before. The last have larger crops: the network sees farther than a small one goes, and has to learn what lies there.
ROUNDS = (
    (range(240), (), {"steps": 2400, "learning_rate": 0.015}),
    (range(240, 420), (), {"steps": 1200, "learning_rate": 0.007}),
    (range(420, 500), range(45), {"steps": 300, "learning_rate": 0.003, "crop_voxels": 6000, "batch_size": 4}),
    (range(500, 580), range(45, 75), {"steps": 130, "learning_rate": 0.002, "crop_voxels": 22_000, "batch_size": 4}),
)
# Crops are drawn in proportion to a scan's size, so the small real ones are listed several times.
REPEATS = {
    "aerial/ign_*.laz": 5,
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


def real_surveys(folder: Path) -> list[io.PointCloud]:
    clouds = []
    for pattern, repeats in REPEATS.items():
        if not (paths := sorted(folder.glob(pattern))):
            raise SystemExit(f"{folder} has no {pattern}")
        clouds += [real_survey(path) for path in paths] * repeats
    return clouds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds aerial/ and surveys/")
    parser.add_argument("out", type=Path, help="the checkpoint to write")
    args = parser.parse_args()
    segment.check_outputs([args.out], [])
    real = real_surveys(args.data)
    model = None
    for seeds, halls, settings in ROUNDS:
        clouds = [*map(synthetic_survey, seeds), *map(lone_hall, halls), *real]
        scans = [segment.Scan(cloud, unit="m") for cloud in clouds]
        options = {**settings, "seed": seeds[0], "progress": True}
        model = segment.train(scans, 0.5, classes=CLASSES, features="intensity,returns,height", start=model, **options)
    model.save(args.out)


if __name__ == "__main__":
    main()
