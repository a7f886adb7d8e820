"""Attention in a full graph, `torch.export`, AOTInductor and ONNX, against eager mode on other numbers of rows."""

import copy
import math

import pytest
import torch

from hypervox import kernels, nn
from packages.kernels.tests.dense_attention import RANGES, features
from tests import kit


class Attending(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.windows = nn.WindowAttention(4, 2, (4, 3, 8), shift=1, dimension=3)
        self.patches = nn.SerializedAttention(4, 2, patch_size=16, axes=(1, 2, 0), dropout=0.5)

    def forward(self, features, coordinates):
        x = self.patches(self.windows(nn.SparseTensor(features, coordinates)))
        return nn.topology.whole_samples(x.cells).attend(*[x.F[:, None]] * 3)[:, 0] + x.F


class Transformer(nn.models.PointTransformerV3Small):
    ENCODER = (16, 16)
    ENCODER_DEPTHS = (1, 1)
    DECODER = (16,)
    DECODER_DEPTHS = (1,)

    def __init__(self):
        super().__init__(4, 5)

    def forward(self, features, coordinates):
        return super().forward(nn.SparseTensor(features, coordinates)).F


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def scan(rows):
    return kit.scan(rows, 4, (9, 20, 5), samples=3, low=-4, seed=rows)


def exported(model):
    rows = torch.export.Dim("rows")
    return torch.export.export(model, scan(50), dynamic_shapes=({0: rows}, {0: rows}))


def through_onnx(model, example, folder):
    pytest.importorskip("onnxscript")
    nn.to_onnx(model, example, folder / "model.onnx")
    return lambda *inputs: kit.run_onnx(folder / "model.onnx", *inputs)


@pytest.mark.parametrize(("route", "make"), [("export", Attending), ("export", Transformer), ("onnx", Attending)])
def test_any_number_of_rows(route, make, tmp_path, capfd):
    model = make().eval()
    run = exported(model).module() if route == "export" else through_onnx(model, scan(50), tmp_path)
    for rows in (0, 1, 64, 700):
        found = run(*scan(rows))
        torch.testing.assert_close(found[0] if route == "onnx" else found, model(*scan(rows)), rtol=1e-4, atol=1e-5)
    assert "onnxruntime" not in capfd.readouterr().err


def test_an_aot_inductor_package(tmp_path):
    model = Attending().eval()
    path = torch._inductor.aoti_compile_and_package(exported(model), package_path=str(tmp_path / "model.pt2"))
    run = torch._inductor.aoti_load_package(path)
    for rows in (1, 700):
        torch.testing.assert_close(run(*scan(rows)), model(*scan(rows)))


@pytest.mark.parametrize(("make", "training"), [(Attending, True), (Transformer, False)])
def test_compiles_once_to_a_full_graph(make, training):
    torch.compiler.reset()
    model = make().train(training)
    compiled = torch.compile(copy.deepcopy(model), fullgraph=True, dynamic=True, backend="aot_eager")

    def step(net, rows):
        torch.manual_seed(0)
        out = net(*scan(rows))
        return out, *torch.autograd.grad(out.sin().sum(), list(net.parameters()))

    for rows, stance in {300: "default", 55: "fail_on_recompile"}.items():
        with torch.compiler.set_stance(stance):
            torch.testing.assert_close(step(compiled, rows), step(model, rows))


def test_onnx_takes_any_ranges_and_keeps_nan_in_its_own(tmp_path):
    def inputs(starts, ends, keys):
        return *features(len(starts), keys, 2, 3, 5)[0], starts, ends

    run = through_onnx(Calling(kernels.attention), inputs(*RANGES["cross"]), tmp_path)
    for ranges in RANGES.values():
        parts = [part.contiguous() for part in inputs(*ranges)]
        parts[2][3:4] = math.nan
        torch.testing.assert_close(run(*parts)[0], kernels.attention(*parts), equal_nan=True)


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_onnx_orders_cells_of_any_extent_at_any_depth(dimension, tmp_path):
    def orders(cells, depth):
        return kernels.curve_order(cells, "morton"), kernels.curve_order(cells, "hilbert", depth)

    run = through_onnx(Calling(orders), (kit.cells(9, (9,) * dimension), torch.tensor(1)), tmp_path)
    for depth in (0, 1, 5, 6, 31, 32):
        cells = torch.randint(2**depth, (300, 1 + dimension), generator=torch.Generator().manual_seed(0)).int()
        cells[:, 0] %= 2
        torch.testing.assert_close(run(cells, torch.tensor(depth)), orders(cells, torch.tensor(depth)))
