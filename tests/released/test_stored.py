"""What users stored with each release still opens, and gives the same results. `record.py` makes the samples."""

from pathlib import Path

import pytest
import torch

from hypervox import nn

pytestmark = pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda p: p.name)


def unpickled(path):
    return torch.load(path, weights_only=False)


def test_operators_keep_their_schemas(release):
    for schema in (release / "schemas.txt").read_text().splitlines():
        name = schema.removeprefix("hypervox::").partition("(")[0]
        assert str(getattr(torch.ops.hypervox, name).default._schema) == schema


def test_exported_program_runs(release):
    inputs, expected = torch.load(release / "program_case.pt")
    torch.testing.assert_close(torch.export.load(release / "program.pt2").module()(*inputs), expected)


def test_whole_models_run(release):
    models, inputs, expected = unpickled(release / "models.pt")
    torch.testing.assert_close([model(nn.TensorField(*inputs)) for model in models], expected)


def test_tensors_stay_related(release):
    field, voxels, pooled = unpickled(release / "tensors.pt")
    again = nn.SumPooling(2, 2, dimension=2)(field.sparse())
    assert again.coordinate_map_key == pooled.coordinate_map_key
    assert torch.equal(again.C, pooled.C) and torch.equal(again.F, pooled.F)
    assert nn.PoolingTranspose(2, 2, dimension=2)(pooled).coordinate_map_key == voxels.coordinate_map_key
    torch.testing.assert_close(nn.GlobalSumPooling()(pooled).F[0], voxels.F.sum(0))


def test_pickled_data_opens(release):
    cloud, voxels, hierarchy, events = unpickled(release / "data.pt")
    assert cloud[1:].xyz.tolist() == [[1, 2, 3]] and cloud[1:].fields["label"].tolist() == [6]
    assert voxels.coordinates.tolist() == [[0, 0, 0], [1, 2, 3]]
    assert hierarchy.point_index.tolist() == [0, 1, 1]
    assert (len(events), events.sensor_size) == (1, (4, 4))
