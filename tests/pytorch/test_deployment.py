"""int8, ONNX and AOTInductor through the front ends, against eager float32 on another scan."""

import subprocess
import sys

import pytest
import torch

import MinkowskiEngine as ME
import spconv.pytorch as sp
import torchsparse
from hypervox import nn
from packages.spconv.tests.test_spconv_pytorch import GRID, Second, voxels
from tests.pytorch.test_tracing import EveryKind, NarrowUNet, OnTensors, scan

onnx, onnxruntime = map(pytest.importorskip, ("onnx", "onnxruntime"))
D = {"dimension": 3}


class Dense(OnTensors):
    def forward(self, features, coordinates):
        x = self.layers(ME.SparseTensor(features, coordinates))
        return x.dense(torch.Size([2, 3, 40, 40, 2]), torch.tensor([-20, -20, -1], dtype=torch.int32))[0]


class TorchSparse(torch.nn.Module):
    def __init__(self):
        super().__init__()
        layers = torchsparse.nn
        self.down = torch.nn.Sequential(layers.Conv3d(3, 8, 2, 2), layers.BatchNorm(8), layers.ReLU(True))
        self.inner, self.up = layers.Conv3d(8, 8, 3), layers.Conv3d(8, 4, 2, 2, transposed=True)
        self.last = layers.Conv3d(7, 2, 1, bias=True)

    def forward(self, features, coordinates):
        x = torchsparse.SparseTensor(features, coordinates)
        low = self.down(x)
        return self.last(torchsparse.cat([self.up(self.inner(low) + low), x])).F


class SpconvForms(torch.nn.Module):
    def __init__(self):
        super().__init__()
        down, back = sp.SparseConv3d(3, 5, 3, 2, 1, indice_key="a"), sp.SparseInverseConv3d(5, 6, 3, indice_key="a")
        self.layers = sp.SparseSequential(down, back, sp.SparseMaxPool3d(2, 2), sp.SparseConvTranspose3d(6, 5, 2, 2))

    def forward(self, features, coordinates):
        return self.layers(sp.SparseConvTensor(features, coordinates, GRID, 2)).features


def other_forms():
    cross = ME.KernelGenerator(3, region_type=ME.RegionType.HYPER_CROSS, **D)
    return OnTensors(
        ME.MinkowskiConvolution(3, 6, kernel_generator=cross, **D),
        nn.Convolution(6, 6, (3, 1, 2), dilation=2, groups=2, bias=True, **D),
        ME.MinkowskiConvolution(6, 5, (3, 3, 1), (2, 2, 1), expand_coordinates=True, **D),
        ME.MinkowskiAvgPooling(2, 2, **D),
        ME.MinkowskiPoolingTranspose(2, 2, **D),
        ME.MinkowskiSumPooling((3, 1, 1), **D),
        ME.MinkowskiGlobalMaxPooling(),
    )


MODELS = {
    "unet": (lambda: OnTensors(NarrowUNet(3, 5)), scan),
    "every_kind": (EveryKind, scan),
    "other_forms": (other_forms, scan),
    "dense": (lambda: Dense(ME.MinkowskiMaxPooling((3, 1, 1), **D)), scan),
    "second": (Second, voxels),
    "spconv_forms": (SpconvForms, voxels),
    "torchsparse": (TorchSparse, voxels),
}


def build(name):
    """A model whose norms have seen data, and its float32 inputs of any size."""
    torch.manual_seed(0)
    model, draw = MODELS[name][0](), MODELS[name][1]

    def inputs(points):
        features, cells = draw(points)
        return features.detach().float(), cells

    with torch.no_grad():
        for _ in range(20):
            model(*inputs(400))
    return model.eval().requires_grad_(False), inputs


def runner(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 2, 4
    session = onnxruntime.InferenceSession(path, options)
    names = [given.name for given in session.get_inputs()]
    return lambda *parts: torch.from_numpy(
        session.run(None, dict(zip(names, map(torch.Tensor.numpy, parts), strict=True)))[0]
    )


@pytest.mark.parametrize("name", ["unet", "second", "spconv_forms", "torchsparse"])
def test_int8(name):
    model, inputs = build(name)
    narrow = nn.to_int8(model, [inputs(600), inputs(700)])
    found, expected = narrow(*inputs(500)), model(*inputs(500))
    assert 0 < (found - expected).norm() < 0.08 * expected.norm()
    assert torch.equal(nn.load_int8(MODELS[name][0](), narrow.state_dict())(*inputs(500)), found)


@pytest.mark.parametrize("name", MODELS)
def test_onnx_takes_any_number_of_points(name, tmp_path):
    (model, inputs), path = build(name), tmp_path / "model.onnx"
    nn.to_onnx(model, inputs(50), path)
    onnx.checker.check_model(path)
    assert [entry.domain for entry in onnx.load(path).opset_import] == [""]
    run = runner(path)
    for points in (0, 1, 900):
        torch.testing.assert_close(run(*inputs(points)), model(*inputs(points)), rtol=1e-4, atol=1e-5)


WITHOUT_TORCH = """
import sys
sys.modules.update(torch=None, hypervox=None)
import numpy, onnxruntime
cells = numpy.array([[0, 2**31 - 2, 0, 0], [0, 2**31 - 1, 0, 0], [0, -(2**31), 0, 0], [1, 2**31 - 1, 0, 0]], "i4")
given = {"features": numpy.array([[1], [2], [4], [8]], "f4"), "coordinates": cells}
print(onnxruntime.InferenceSession(sys.argv[1]).run(None, given)[0].tolist())
"""


def test_onnx_needs_no_torch_and_checks_its_inputs(tmp_path):
    features, cells = scan(9)
    nn.to_onnx(OnTensors(ME.MinkowskiSumPooling(3, **D)), (features[:, :1].float(), cells), tmp_path / "a.onnx")
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_TORCH, tmp_path / "a.onnx"], text=True)
    assert printed.strip() == "[[3.0], [3.0], [4.0], [8.0]]"
    with pytest.raises(Exception, match="same number of rows"):
        runner(tmp_path / "a.onnx")(torch.ones(10, 1), cells)


class PerSample(OnTensors):
    def forward(self, features, coordinates):
        return ME.SparseTensor(features, coordinates).decomposed_features[0]


def test_what_onnx_cannot_hold_is_refused_by_name(tmp_path):
    (model, inputs), path = build("second"), tmp_path / "model.onnx"
    with pytest.raises(NotImplementedError, match="hypervox::int8_checked"):
        nn.to_onnx(nn.to_int8(model, [inputs(50)]), inputs(50), path)
    with pytest.raises(NotImplementedError, match="decomposed_features"):
        nn.to_onnx(PerSample(), inputs(50), path)
    with pytest.raises(TypeError, match="input 0 is a SparseTensor"):
        nn.to_onnx(ME.MinkowskiReLU(), [ME.SparseTensor(*inputs(50))], path)
    assert not list(tmp_path.iterdir())


def test_an_aot_inductor_package_runs(tmp_path):
    (model, inputs), rows = build("second"), torch.export.Dim("rows")
    program = torch.export.export(nn.fuse(model), inputs(50), dynamic_shapes=({0: rows}, {0: rows}))
    path = torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "model.pt2"))
    torch.testing.assert_close(torch._inductor.aoti_load_package(path)(*inputs(700)), model(*inputs(700)))
