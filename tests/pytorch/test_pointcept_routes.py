"""A network with Pointcept's weights in a full graph, an exported program and ONNX, at other sizes and extents."""

import copy

import pytest
import torch

from hypervox import nn
from packages.nn.tests.pointcept_oracle import random_weights
from tests import kit

# Rows and the least coordinate. The extents give curves of 4, 5, 6 and 10 levels.
SCANS = [(150, 0), (400, 9), (70, 30), (260, 1000)]


class OnTensors(torch.nn.Module):
    def __init__(self, **config):
        super().__init__()
        weights = random_weights(((4, 0), (4, 1)), ((4, 1),))
        config = {"order": ("hilbert-trans", "z"), "enc_num_head": 2, "dec_num_head": 1, "enc_patch_size": 8} | config
        self.network = nn.models.PointTransformerV3.from_pointcept(weights, **config)

    def forward(self, features, coordinates):
        return self.network(nn.SparseTensor(features, coordinates)).F


def scan(rows, low):
    return kit.scan(rows, low=low, seed=rows)


def test_an_exported_program_takes_any_scan():
    model, rows = OnTensors(), torch.export.Dim("rows")
    program = torch.export.export(model, scan(50, 0), dynamic_shapes=({0: rows}, {0: rows})).module()
    for case in [(0, 0), (1, 0), *SCANS]:
        torch.testing.assert_close(program(*scan(*case)), model(*scan(*case)), rtol=1e-4, atol=1e-4)
    with pytest.raises(RuntimeError, match="no negative coordinates"):
        program(*scan(50, -1))


def test_onnx_takes_any_scan(tmp_path):
    pytest.importorskip("onnx")
    # With these, the patches' length and whether cells are pooled at all depend on the scan too.
    model = OnTensors(enable_flash=False, enc_patch_size=100, stride=32)
    nn.to_onnx(model, scan(50, 0), tmp_path / "model.onnx")
    for case in [(0, 0), (1, 0), *SCANS]:
        (found,) = kit.run_onnx(tmp_path / "model.onnx", *scan(*case))
        torch.testing.assert_close(found, model(*scan(*case)), rtol=1e-4, atol=1e-4)


def test_training_compiles_once_to_a_full_graph():
    torch.compiler.reset()
    model = OnTensors().double().train()
    compiled = torch.compile(copy.deepcopy(model), fullgraph=True, dynamic=True, backend="aot_eager")

    def step(network, rows, low):
        torch.manual_seed(rows)  # For the same shuffled orders and dropped paths.
        features, coordinates = scan(rows, low)
        out = network(features.double(), coordinates)
        return out, torch.autograd.grad(out.sin().sum(), list(network.parameters()))

    for place, case in enumerate(SCANS):
        with torch.compiler.set_stance("fail_on_recompile" if place else "default"):
            torch.testing.assert_close(step(compiled, *case), step(model, *case))
