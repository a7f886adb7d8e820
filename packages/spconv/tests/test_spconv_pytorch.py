"""A SECOND-style backbone under the rest of PyTorch."""

import copy
import pickle

import pytest
import torch
from torch import nn

import spconv.pytorch as sp
from hypervox.nn import fuse
from packages.spconv.tests.oracle import scan, sparse, submanifold

GRID = [11, 12, 10]


def unit(conv):
    return sp.SparseSequential(conv, nn.BatchNorm1d(conv.out_channels, eps=1e-3, momentum=0.1), nn.ReLU())


class Second(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = sp.SparseSequential(
            unit(sp.SubMConv3d(3, 4, 3, bias=False, indice_key="fine")),
            unit(sp.SubMConv3d(4, 4, 3, bias=False, indice_key="fine")),
            unit(sp.SparseConv3d(4, 6, 3, 2, (0, 1, 1), bias=False, indice_key="down")),
            unit(sp.SubMConv3d(6, 6, 3, bias=False, indice_key="coarse")),
            unit(sp.SparseConv3d(6, 5, (3, 1, 1), (2, 1, 1), bias=False, indice_key="flat")),
        )

    def forward(self, features, indices):
        return self.layers(sp.SparseConvTensor(features, indices, GRID, 2)).dense().flatten(1, 2)


def voxels(rows, repeats=0):
    return scan(rows, repeats=repeats, seed=rows, shape=GRID)


def step(model, *size):
    model.zero_grad()
    features, indices = voxels(*size)
    with torch.set_grad_enabled(model.training):
        out = model(features.requires_grad_(model.training), indices)
    if model.training:
        out.sin().sum().backward()
    return [out, features.grad, *(parameter.grad for parameter in model.parameters()), *model.buffers()]


def warmed():
    model = Second().double()
    model(*voxels(200))
    return model.eval()


def test_it_learns():
    model, (features, indices) = Second().double(), voxels(100)
    optimizer, losses = torch.optim.Adam(model.parameters(), 0.03), []
    target = sp.SparseConvTensor(features[:, :1], indices, GRID, 2).dense()[:, :, 1:11, ::2, ::2].abs()[:, 0]
    for _ in range(25):
        optimizer.zero_grad()
        losses.append((model(features, indices) - target).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 4


def test_autocast():
    model, (features, indices) = warmed().float(), voxels(200, 6)
    with torch.autocast("cpu", torch.bfloat16):
        out = model(features.float(), indices)
    out.sum().backward()
    assert out.dtype == torch.bfloat16 and all(p.grad.dtype == torch.float32 for p in model.parameters())
    torch.testing.assert_close(out.float(), model(features.float(), indices), atol=0.03, rtol=0.03)


def test_any_number_of_threads_gives_the_same_bits():
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(step(Second().double(), 2000, 50))
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_models_and_tensors_copy(duplicate):
    model, up = warmed(), sp.SparseInverseConv3d(3, 2, 2, "k").double()
    assert torch.equal(duplicate(model)(*voxels(90)), model(*voxels(90)))
    assert torch.equal(duplicate(fuse(model))(*voxels(90)), fuse(model)(*voxels(90)))
    with torch.no_grad():
        low = sp.SparseConv3d(3, 3, 2, 2, indice_key="k").double()(sparse(repeats=3))
    other = duplicate(low)
    assert torch.equal(up(other).dense(), up(low).dense())
    other.indices += 1
    assert torch.equal(other.indices, low.indices + 1)


def test_fuse_leaves_no_norm_or_relu_to_run(monkeypatch):
    model = warmed()
    model.layers.add(sp.SparseSequential(sp.SubMConv3d(5, 2, 1), sp.SparseBatchNorm(2), sp.SparseReLU()).double())
    expected, fused = model.eval()(*voxels(150, 5)), fuse(model)
    monkeypatch.delattr("hypervox.kernels.batch_norm")
    monkeypatch.delattr("hypervox.kernels.relu")
    torch.testing.assert_close(fused(*voxels(150, 5)), expected)


def test_the_weight_reaches_the_kernels_as_a_view():
    layer = sp.SubMConv3d(3, 2, 3)
    assert layer.foldable_weights()[0].data_ptr() == layer.weight.data_ptr()


@pytest.mark.parametrize("training", [False, True])
def test_compiles_once_to_a_full_graph(training):
    torch.compiler.reset()
    model = warmed().train(training)
    compiled = torch.compile(copy.deepcopy(model), fullgraph=True, dynamic=True, backend="aot_eager").train(training)
    for size, stance in (((300,), "default"), ((800, 9), "fail_on_recompile"), ((55,), "fail_on_recompile")):
        with torch.compiler.set_stance(stance):
            torch.testing.assert_close(step(compiled, *size), step(model, *size))


@pytest.mark.parametrize("prepare", [lambda model: model, fuse], ids=["plain", "fused"])
def test_an_exported_program_takes_any_number_of_rows(prepare):
    model, rows = prepare(warmed()), torch.export.Dim("rows")
    program = torch.export.export(model, voxels(300), dynamic_shapes=({0: rows}, {0: rows})).module()
    for size in ((0,), (1,), (700, 9)):
        torch.testing.assert_close(program(*voxels(*size)), model(*voxels(*size)))


def test_a_compiled_function_takes_tensors_and_sees_its_own_edits():
    layer, pool = sp.SubMConv3d(3, 3, (3, 1, 1)).double(), sp.SparseMaxPool3d(2)

    def run(x):
        y = layer(pool(x))
        y.indices[:, 1] = 1 - y.indices[:, 1]
        return y, layer(y)

    y, out = torch.compile(run, fullgraph=True, backend="aot_eager")(sparse())
    torch.testing.assert_close(out.features, submanifold(layer, y.features, y.indices))
    torch.testing.assert_close(layer(out).features, layer(run(sparse())[1]).features)


def test_torch_func_sees_through_tensors():
    x, layer = sparse(repeats=3), sp.SubMConv3d(3, 2, 3).double()
    out, pull = torch.func.vjp(layer, x)
    expected = torch.autograd.grad(layer(x).features, x.features, out.features)[0]
    torch.testing.assert_close(pull(out)[0].features, expected)


def test_a_transform_leaves_nothing_on_a_tensor_from_outside():
    x, layer = sparse(repeats=3), sp.SubMConv3d(3, 2, 3).double()
    with torch.no_grad():
        inside = torch.func.functionalize(lambda features: layer(x.replace_feature(features)).features)(x.features)
    for found in (inside, layer(x).features):
        torch.testing.assert_close(found, submanifold(layer, x.features, x.indices))


def test_export_refuses_a_sparse_argument():
    with pytest.raises(TypeError, match="plain tensors"):
        torch.export.export(sp.SubMConv3d(3, 2, 3).double(), (sparse(),))
