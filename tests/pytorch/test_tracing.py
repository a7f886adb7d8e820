"""torch.export and torch.compile, through MinkowskiEngine's names, with any number of points."""

import copy
import subprocess
import sys

import pytest
import torch

import MinkowskiEngine as ME
from hypervox.nn import fuse, models


class NarrowUNet(models.MinkUNet14):
    PLANES, INIT_DIM = (4, 8, 8, 8, 8, 8, 4, 4), 4


class OnTensors(torch.nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.layers = torch.nn.Sequential(*layers)

    def forward(self, features, coordinates):
        return self.layers(ME.SparseTensor(features, coordinates)).F


class EveryKind(torch.nn.Module):
    """Fields, pooling, broadcasting, generation, pruning, unions and interpolation."""

    def __init__(self):
        super().__init__()
        self.channelwise = ME.MinkowskiChannelwiseConvolution(3, 3, dimension=3)
        self.pool, self.norm = ME.MinkowskiMaxPooling(2, 2, dimension=3), ME.MinkowskiInstanceNorm(3)
        self.grow = ME.MinkowskiGenerativeConvolutionTranspose(3, 3, 2, 2, dimension=3)
        self.prune, self.scale = ME.MinkowskiPruning(), ME.MinkowskiBroadcastMultiplication()
        self.average, self.interpolate = ME.MinkowskiGlobalAvgPooling(), ME.MinkowskiInterpolation()

    def forward(self, features, coordinates):
        points = coordinates * coordinates.new_tensor([4, 3, 3, 3]) / 4
        field = ME.TensorField(features, points)
        x = field.sparse()
        grown = self.grow(self.norm(self.pool(self.channelwise(x))))
        merged = self.prune(grown, grown.C[:, 1] % 3 > 0) + x
        out = self.scale(merged, self.average(x))
        return out.slice(field).F + self.interpolate(out, points)


def small_unet():
    down = ME.MinkowskiConvolution(3, 4, 3, stride=2, dimension=3)
    up = ME.MinkowskiConvolutionTranspose(4, 2, 3, stride=2, bias=True, dimension=3)
    return OnTensors(down, ME.MinkowskiBatchNorm(4), ME.MinkowskiReLU(inplace=True), up)


MODELS = {
    "small": small_unet,
    "unet": lambda: OnTensors(NarrowUNet(3, 5)),
    "fused": lambda: fuse(OnTensors(NarrowUNet(3, 5))),
    "every_kind": EveryKind,
}


def scan(points):
    """Two samples, with some points in the same cell."""
    generator = torch.Generator().manual_seed(points)
    cells = torch.randint(-20, 20, (points, 4), generator=generator, dtype=torch.int32)
    cells[:, 0] %= 2
    cells[:, 3] //= 20
    return torch.randn(points, 3, generator=generator, dtype=torch.float64), cells


def build(name):
    torch.manual_seed(0)
    torch.compiler.reset()
    return MODELS[name]().double()


def export(model):
    points = torch.export.Dim("points")
    return torch.export.export(model, scan(300), dynamic_shapes=({0: points}, {0: points}))


@pytest.mark.parametrize("name", ["small", "fused", "every_kind"])
def test_exported_program_takes_any_number_of_points(name):
    model = build(name).eval()
    program = export(model).module()
    for points in (0, 1, 700):
        torch.testing.assert_close(program(*scan(points)), model(*scan(points)))


LOAD_AND_COMPARE = """
import sys, torch, hypervox.kernels
inputs, expected = torch.load(sys.argv[2])
torch.testing.assert_close(torch.export.load(sys.argv[1]).module()(*inputs), expected)
"""


def test_saved_unet_runs_in_a_fresh_process_on_another_scan(tmp_path):
    model, other = build("unet").eval(), scan(900)
    torch.export.save(export(model), tmp_path / "unet.pt2")
    torch.save((other, model(*other).detach()), tmp_path / "scan.pt")
    subprocess.run([sys.executable, "-c", LOAD_AND_COMPARE, tmp_path / "unet.pt2", tmp_path / "scan.pt"], check=True)


SIZES = {300: "default", 800: "fail_on_recompile", 55: "fail_on_recompile"}


def step(model, points):
    model.zero_grad()
    features, cells = scan(points)
    with torch.set_grad_enabled(model.training):
        out = model(features.requires_grad_(model.training), cells)
    if model.training:
        out.sin().sum().backward()
    return [out, features.grad, *(parameter.grad for parameter in model.parameters()), *model.buffers()]


@pytest.mark.parametrize(
    ("name", "training", "backend"),
    [
        ("small", True, "inductor"),
        ("unet", False, "aot_eager"),
        ("unet", True, "aot_eager"),
        ("every_kind", True, "aot_eager"),
    ],
)
def test_compiles_once_to_a_full_graph(name, training, backend):
    model = build(name).train(training)
    compiled = torch.compile(copy.deepcopy(model), fullgraph=True, dynamic=True, backend=backend).train(training)
    for points, stance in SIZES.items():
        with torch.compiler.set_stance(stance):
            torch.testing.assert_close(step(compiled, points), step(model, points))


def test_compiled_model_takes_and_returns_sparse_tensors():
    model = build("small").layers
    compiled = torch.compile(copy.deepcopy(model), fullgraph=True, dynamic=True, backend="aot_eager")
    for points, stance in SIZES.items():
        x = ME.SparseTensor(*scan(points))
        with torch.compiler.set_stance(stance):
            found = ME.cat(compiled(x), x)
        torch.testing.assert_close(found.F, ME.cat(model(x), x).F)
