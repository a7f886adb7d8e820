"""What hypervox brings along: training, autocast, determinism, copies, `fuse`, compiling and export."""

import copy
import pickle

import pytest
import torch

import torchsparse.nn as spnn
from hypervox.nn import fuse
from packages.torchsparse.tests.programs import NEW, SPACE, PointVoxel, UNet, point_inputs, scan, unit
from torchsparse import SparseTensor


@pytest.fixture(autouse=True)
def _fresh():
    torch.manual_seed(0)
    yield
    torch.compiler.reset()


def step(model, *inputs):
    out = model(*inputs)
    out = out.F if isinstance(out, SparseTensor) else out
    return out, *torch.autograd.grad(out.float().square().sum(), list(model.parameters()))


def test_a_point_voxel_network_learns_what_only_its_voxels_can_see():
    feats, points, cells = point_inputs(400)
    model, labels = PointVoxel(), (points[:, SPACE][:, 0] > 3).long()
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(60):
        optimizer.zero_grad()
        scores = model(feats, points, cells)
        torch.nn.functional.cross_entropy(scores, labels).backward()
        optimizer.step()
    assert (scores.argmax(1) == labels).float().mean() > 0.9


def test_autocast():
    model, inputs = PointVoxel().eval(), point_inputs()
    with torch.autocast("cpu", torch.bfloat16):
        out, *gradients = step(model, *inputs)
        assert UNet()(SparseTensor(*scan())).F.dtype == out.dtype == torch.bfloat16
    torch.testing.assert_close(out.float(), model(*inputs), atol=0.05, rtol=0.05)
    assert all(gradient.dtype == torch.float32 and gradient.isfinite().all() for gradient in gradients)


def test_the_same_bits_on_every_run_and_number_of_threads():
    model, before, runs = UNet(), torch.get_num_threads(), []
    try:
        for threads in (1, 2, 2):
            torch.set_num_threads(threads)
            runs.append(step(model, SparseTensor(*scan(3000, extent=14))))
    finally:
        torch.set_num_threads(before)
    assert torch.equal(runs[0][0], runs[1][0]) and all(map(torch.equal, runs[1], runs[2]))
    model, inputs = PointVoxel(), point_inputs()
    assert all(map(torch.equal, step(model, *inputs), step(model, *inputs)))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))])
@torch.no_grad()
def test_copies_of_a_model_and_of_a_tensor_half_way_through_it(duplicate):
    model = fuse(UNet())
    coarse = model.down(model.stem(SparseTensor(*scan())))
    found, expected = duplicate(model).up(duplicate(coarse)), model.up(coarse)
    assert torch.equal(found.F, expected.F) and torch.equal(found.C, expected.C)


def test_fuse_runs_no_norm(monkeypatch):
    model, x = UNet(), SparseTensor(*scan())
    model(x)
    expected, fused = model.eval()(x), fuse(model)
    monkeypatch.setattr(spnn.BatchNorm, "forward", None)
    monkeypatch.setattr(spnn.ReLU, "forward", None)
    torch.testing.assert_close(fused(x).F, expected.F)
    assert list(fused.state_dict()) == list(model.state_dict())


def test_inference_mode_leaves_a_tensor_fit_for_training():
    feats, cells = scan()
    model, x = UNet(), SparseTensor(feats.repeat(2, 1).requires_grad_(), cells.repeat(2, 1))
    with torch.inference_mode():
        model.eval()(x)
    torch.testing.assert_close(step(model, x), step(model, SparseTensor(x.F, x.C)))


def test_torch_func_sees_the_features_and_export_refuses_a_sparse_argument():
    model, x = UNet().eval(), SparseTensor(*scan())
    found = torch.func.grad(lambda x: model(x).F.sum())(x)
    x.F.requires_grad_()
    torch.testing.assert_close(found.F, torch.autograd.grad(model(x).F.sum(), x.F)[0])
    with pytest.raises(TypeError, match="build the SparseTensor inside"):
        torch.export.export(model, (x,))


def compiled(model):
    return torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")


def test_one_graph_trains_on_any_number_of_points():
    model = PointVoxel()
    graph = compiled(model)
    for rows, stance in ((200, "default"), (310, "fail_on_recompile")):
        inputs = point_inputs(rows, seed=rows)
        with torch.compiler.set_stance(stance):
            found = step(graph, *inputs)
        torch.testing.assert_close(found, step(model, *inputs), atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_a_fused_graph_takes_and_returns_sparse_tensors():
    model = fuse(UNet())
    graph, x = compiled(model), SparseTensor(*scan())
    graph(x)
    x.C[:, SPACE] += 1
    for given in (x, SparseTensor(*scan(90, seed=1))):
        with torch.compiler.set_stance("fail_on_recompile"):
            found = graph(given)
        expected = model(SparseTensor(given.F, given.C))
        torch.testing.assert_close((found.F, found.C), (expected.F, expected.C))


class Backbone(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(unit(3, 4, 3, 2), spnn.GroupNorm(2, 4))

    def forward(self, feats, cells):
        x = self.layers(SparseTensor(feats, cells, spatial_range=(2, 6, 6, 6) if NEW else None))
        return x.dense() if NEW else x.F, spnn.GlobalMaxPool()(x)


@pytest.mark.parametrize(("kind", "inputs"), [(PointVoxel, point_inputs), (Backbone, scan)])
def test_export(kind, inputs):
    model, example = kind().eval(), inputs(100)
    shapes = tuple({0: torch.export.Dim.DYNAMIC} for _ in example)
    program = torch.export.export(model, example, dynamic_shapes=shapes).module()
    torch.testing.assert_close(program(*inputs(170, 1)), model(*inputs(170, 1)))
