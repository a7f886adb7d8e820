"""A checkpoint of version 1 keeps its meaning: its layout, its layers and the features that it was given.

The sample's weights are random, and are overlapping views of one short array, which keeps the file small. Beside it are
synthetic points, with the scores that version 1 gave them. A change that fails here needs a new version.
"""

from pathlib import Path

import numpy as np

from hypervox import io
from hypervox.cli._checkpoint import Checkpoint
from hypervox.cli._labeller import Labeller
from hypervox.cli._processes import Process

SAMPLES = Path(__file__).parent / "data"


def test_version_1_gives_its_recorded_scores(run):
    cloud, model = io.read_points(SAMPLES / "scores_v1.csv"), Checkpoint.load(SAMPLES / "checkpoint_v1.pt").model
    positions, columns = cloud.xyz / model.voxel_size, {"intensity": cloud.fields["intensity"][:, None]}
    features = model.features.of_points(positions, model.features.standardised(columns, len(cloud)))
    scores, voxel_of_point = Labeller(model, Process.current("cpu"), 512).scores(positions, features)
    np.testing.assert_allclose(scores[voxel_of_point], cloud.fields["scores"], atol=1e-3)

    run("predict", SAMPLES / "checkpoint_v1.pt", SAMPLES / "scores_v1.csv", "--out=out.csv", "--device=cpu")
    expected = np.array([2, 5, 6])[cloud.fields["scores"].argmax(1)]
    assert np.array_equal(io.read_points("out.csv").fields["classification"], expected)
