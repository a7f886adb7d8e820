"""Stored checkpoints keep their meaning: their layout, their layers and the features that they were given.

The samples' weights repeat one short array, which keeps the files small. Beside them are synthetic points, with the
scores that each version gave them. A change that fails here needs a new version.

`killed_v1` is a run of 0.1.0 that was killed after its checkpoint at step 8, and the log of 0.1.0 finishing it.
"""

import json
import lzma
from pathlib import Path

import numpy as np
import pytest
import torch

from hypervox import io, segment
from hypervox.segment.labelling.intake import Intake
from hypervox.segment.labelling.scorer import Scorer

SAMPLES = Path(__file__).parent / "data"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_each_version_gives_its_recorded_scores(run, version):
    checkpoint, points = SAMPLES / f"checkpoint_v{version}.pt", SAMPLES / f"scores_v{version}.csv"
    model, expected = segment.Model.load(checkpoint), io.read_points(points).fields["scores"]
    (records,) = Intake(segment.Scan(points), model)
    inputs = model.features.of_samples([records.positions], [records.fields], [np.empty((0, 3))])
    scorer = Scorer(model, 1, "float32", torch.device("cpu"))
    ((_, scores),) = scorer.scores(inputs)
    np.testing.assert_allclose(scores, expected, atol=1e-3)

    run("predict", checkpoint, points, "--out=out.csv", "--device=cpu")
    assert np.array_equal(io.read_points("out.csv").fields["classification"], np.array([2, 5, 6])[expected.argmax(1)])


def test_version_1_still_sees_withheld_points_but_leaves_their_class():
    labeller, cloud = segment.Labeller(SAMPLES / "checkpoint_v1.pt"), io.read_points(SAMPLES / "scores_v1.csv")
    withheld = np.arange(len(cloud)) % 3 == 0
    found = labeller.label(cloud.with_fields(withheld=withheld)).fields["classification"]
    assert np.array_equal(found, np.where(withheld, 0, np.array([2, 5, 6])[cloud.fields["scores"].argmax(1)]))


def test_a_killed_run_of_version_1_resumes_under_its_own_settings(run):
    Path("model.pt").write_bytes(lzma.decompress((SAMPLES / "killed_v1.pt.xz").read_bytes()))
    expected = (SAMPLES / "killed_v1.jsonl").read_text()
    Path("log").write_text(expected)
    printed = run("train", SAMPLES / "killed_v1.laz", "--voxel-size=1", "--metrics=log", "--resume", "--device=cpu")
    assert "resuming after step 8" in printed.out
    for found, recorded in zip(Path("log").read_text().splitlines(), expected.splitlines(), strict=True):
        found, recorded = ({**json.loads(line), "seconds": 0} for line in (found, recorded))
        assert found == pytest.approx(recorded, rel=1e-3)
    contents = torch.load("model.pt", weights_only=True)
    assert (contents["version"], contents["training"]["step"]) == (1, 12) and "head.kernel" in contents["weights"]


def test_version_1_can_be_fine_tuned(run, scans):
    classes = ["--class=roof=6", "--class=else=2,5"]
    run("train", scans / "a.laz", "--from", SAMPLES / "checkpoint_v1.pt", *classes, "--steps=2", "--crop-voxels=300")
    model = segment.Model.load("model.pt")
    assert (model.version, model.classes.names) == (1, ("roof", "else"))
