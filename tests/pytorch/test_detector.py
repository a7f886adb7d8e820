"""A small detector with the habits of the public ones, traced on a few rows and run on many."""

import numpy as np
import pytest
import torch

import spconv.pytorch as sp
from hypervox import nn
from tests import kit


class Detector(torch.nn.Module):
    """A residual block with torch's own batch norm, then two scales flattened into one map seen from above."""

    def __init__(self):
        super().__init__()
        self.shape = np.array([8, 8, 8])
        self.down = sp.SparseConv3d(3, 4, 2, 2)
        self.inner = sp.SubMConv3d(4, 4, (1, 1, 3))
        self.norm = torch.nn.BatchNorm1d(4)
        self.pool = sp.SparseMaxPool3d(2, 2)
        self.head = sp.SubMConv2d(4, 2, (1, 3))

    @torch.autocast("cpu", enabled=False)
    def forward(self, features, cells):
        fine = self.down(sp.SparseConvTensor(features, cells, self.shape, 2))
        fine = fine.replace_feature(self.norm(self.inner(fine).features) + fine.features)
        coarse = self.pool(fine)
        coarse.indices[:, 1:] *= 2
        both = torch.cat([fine.indices, coarse.indices])
        columns, owners = both[:, [0, 2, 3]].unique(dim=0, return_inverse=True)
        sums = features.new_zeros(columns.shape[0], 4)
        sums.index_add_(0, owners, torch.cat([fine.features, coarse.features]))
        return self.head(sp.SparseConvTensor(sums, columns, fine.spatial_shape[1:], 2)).dense()


@pytest.fixture
def model():
    torch.manual_seed(0)
    torch.compiler.reset()
    detector = Detector().requires_grad_(False)
    detector(*kit.scan(200))  # The norm's statistics.
    return detector.eval()


def test_onnx(model, tmp_path):
    pytest.importorskip("onnxscript")
    nn.to_onnx(model, kit.scan(20), tmp_path / "model.onnx")
    for rows in (0, 1, 600):
        torch.testing.assert_close(kit.run_onnx(tmp_path / "model.onnx", *kit.scan(rows))[0], model(*kit.scan(rows)))


def test_export(model):
    free = {0: torch.export.Dim("rows")}
    program = torch.export.export(model, kit.scan(20), dynamic_shapes=(free, free)).module()
    for rows in (1, 600):
        torch.testing.assert_close(program(*kit.scan(rows)), model(*kit.scan(rows)))


def test_compile(model):
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    compiled(*kit.scan(20))
    with torch.compiler.set_stance("fail_on_recompile"):
        torch.testing.assert_close(compiled(*kit.scan(600)), model(*kit.scan(600)))


@pytest.mark.parametrize("kind", [np.asarray, list])
def test_compiled_code_follows_an_edit_of_a_numpy_shape(kind):
    shape = kind(np.array([8, 8, 8]))

    def dense(features, cells):
        return sp.SparseConvTensor(features, cells, shape, 2).dense()

    torch.compiler.reset()
    compiled = torch.compile(dense, fullgraph=True, backend="eager")
    for depth in (8, 10):
        assert compiled(*kit.scan(20)).shape == (2, 3, depth, 8, 8)
        shape[0] += 2
