"""Indices that are edited, repeated, outside the grid or absent."""

import pytest
import torch
from torch import nn
from torch.nn.functional import conv3d, conv_transpose3d, max_pool3d

import spconv.pytorch as sp
from hypervox import kernels
from packages.spconv.tests.oracle import SHAPE, assert_same_function, at, scan, sparse, submanifold, summed_grid
from spconv.pytorch.hash import HashTable
from spconv.pytorch.utils import PointToVoxel

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def mirror(indices):
    indices[:, 1] = 2 - indices[:, 1]


def rebuilt(x):
    return sp.SparseConvTensor(x.features, x.indices, x.spatial_shape, x.batch_size, indice_dict=x.indice_dict)


EDITS = {
    "in_place": lambda x: mirror(x.indices),
    "data": lambda x: mirror(x.indices.data),
    "numpy": lambda x: mirror(x.indices.numpy()),
    "assigned": lambda x: setattr(x, "indices", x.indices.flip(0)),
    "data_assigned": lambda x: setattr(x.indices, "data", x.indices.flip(0)),
    "through_a_copy": lambda x: mirror(x.replace_feature(x.features).indices.data),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("rebuild", [False, True])
@pytest.mark.parametrize("key", [None, "k"])
@pytest.mark.parametrize("edit", EDITS)
def test_a_layer_sees_every_edit(edit, key, rebuild, mode):
    layer = sp.SubMConv3d(3, 3, 3, indice_key=key).double()
    with mode():
        for x in (sparse(), sp.SparseConv3d(3, 3, 2, 2).double()(sparse(20))):
            y = layer(x)
            EDITS[edit](y)
            found = layer(rebuilt(y) if rebuild else y).features
            torch.testing.assert_close(found, submanifold(layer, y.features, y.indices))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("edit", "key"), [("in_place", "k"), ("assigned", "k"), ("in_place", None), ("data", None)])
def test_edits_that_every_device_sees(edit, key, device, mode):
    layer = sp.SubMConv3d(3, 3, 3, indice_key=key).to(device)
    with mode():
        features, cells = scan(20)
        y = layer(sp.SparseConvTensor(features.float().to(device), cells.to(device), SHAPE, 2))
        EDITS[edit](y)
        torch.testing.assert_close(layer(y).features, submanifold(layer, y.features, y.indices))


def test_editing_an_output_does_not_spoil_its_twin():
    x, down = sparse(), sp.SparseConv3d(3, 3, 3, 2, 1).double()
    low = down(x)
    cells = low.indices.clone()
    low.indices[:, 1:] *= 2
    assert torch.equal(down(x).indices, cells) and torch.equal(down(x).features, low.features)


def reordered(x):
    order = torch.randperm(len(x.features), generator=torch.Generator().manual_seed(0))
    x.features, x.indices = x.features[order], x.indices[order]


def pruned(x):
    x.features, x.indices = x.features[::2], x.indices[::2]


def repeated(x):
    x.features, x.indices = x.features.repeat(2, 1), x.indices.repeat(2, 1)


def inverse_by_dense(up, low, cells):
    grid = low.features.new_zeros(2, 3, 3, 4, 3).index_put(low.indices.long().unbind(1), low.features, True)
    return at(conv_transpose3d(grid.movedim(-1, 1), up.weight.movedim(-1, 0), up.bias, 2, 1, (0, 1, 0)), cells)


@pytest.mark.parametrize("rebuild", [False, True])
@pytest.mark.parametrize("edit", [*EDITS.values(), reordered, pruned, repeated])
def test_an_inverse_layer_reads_the_indices_that_it_is_given(edit, rebuild):
    x, down = sparse(12), sp.SparseConv3d(3, 3, 3, 2, 1, indice_key="k").double()
    up, low = sp.SparseInverseConv3d(3, 3, 3, "k").double(), down(x)
    up(low)
    edit(low)
    back = up(rebuilt(low) if rebuild else low)
    assert_same_function(back.features, inverse_by_dense(up, low, x.indices), x.features, up.weight)
    assert back.indices is x.indices


def test_an_inverse_layer_writes_to_the_cells_that_were_saved():
    x, down = sparse(), sp.SparseConv3d(3, 3, 3, 2, 1, indice_key="k").double()
    up, low, cells = sp.SparseInverseConv3d(3, 3, 3, "k").double(), down(x), x.indices.clone()
    mirror(x.indices)
    assert torch.equal(up(low).indices, cells)
    torch.testing.assert_close(up(low).features, inverse_by_dense(up, low, cells))


def test_a_traced_inverse_layer_reads_assigned_indices():
    down = sp.SparseConv3d(3, 3, 3, 2, 1, indice_key="k").double()
    up = sp.SparseInverseConv3d(3, 3, 3, "k").double()

    def run(features, cells):
        low = down(sp.SparseConvTensor(features, cells, SHAPE, 2))
        low.features, low.indices = low.features.flip(0), low.indices.flip(0)
        return up(low).features

    found = torch.compile(run, fullgraph=True, backend="eager")(*scan())
    torch.testing.assert_close(found, up(down(sparse())).features)


def test_rebuilt_tensors_search_once(monkeypatch):
    calls = []
    for name in ("unique", "kernel_map"):
        original = getattr(kernels, name)
        monkeypatch.setattr(kernels, name, lambda *a, name=name, f=original: calls.append(name) or f(*a))
    x, layer = sparse(), sp.SubMConv3d(3, 3, 3, indice_key="k").double()
    x = sp.SubMConv3d(3, 3, 3).double()(rebuilt(layer(rebuilt(layer(x)))))
    x.indices = x.indices.clone()
    layer(x)
    assert calls == ["unique", "kernel_map"]


def test_a_tensor_used_in_inference_mode_still_trains():
    x, layer = sparse(repeats=4), sp.SubMConv3d(3, 2, 3).double()
    with torch.inference_mode():
        layer(x).dense()
    assert_same_function(layer(x).features, submanifold(layer, x.features, x.indices), x.features)


def test_submanifold_rows_that_share_a_cell_stay_apart():
    x, layer = sparse(repeats=9), sp.SubMConv3d(3, 2, (3, 1, 5), indice_key="k").double()
    y, leaves = layer(x), (x.features, *layer.parameters())
    assert_same_function(y.features, submanifold(layer, x.features, x.indices), *leaves)
    by_pairs = layer.bias.expand(49, 2)
    saved = y.indice_dict["k"]
    for tap, count in enumerate(saved.indice_pairs[0].ge(0).sum(1)):
        inputs, outputs = saved.indice_pairs[:, tap, :count]
        by_pairs = by_pairs.index_add(0, outputs, x.features[inputs] @ layer.weight.flatten(1, 3)[:, tap].T)
    torch.testing.assert_close(by_pairs, y.features)
    assert torch.equal(saved.indice_pair_num, saved.indice_pairs[0].ge(0).sum(1).int())


def test_strided_layers_sum_repeated_rows_and_inverse_layers_restore_them():
    x, down = sparse(repeats=9), sp.SparseConv3d(3, 2, 3, 2, 1, indice_key="k").double()
    up, low = sp.SparseInverseConv3d(2, 3, 3, "k").double(), down(x)
    grid = conv3d(summed_grid(x.features, x.indices).movedim(-1, 1), down.weight.movedim(-1, 1), down.bias, 2, 1)
    assert_same_function(low.features, at(grid, low.indices), x.features, down.weight)
    grid = conv_transpose3d(low.dense(), up.weight.movedim(-1, 0), up.bias, 2, 1, (0, 1, 0))
    assert_same_function(up(low).features, at(grid, x.indices), x.features, up.weight)


@pytest.mark.parametrize("kind", ["Max", "Avg"])
def test_pools_count_every_repeated_row(kind):
    x = sparse(repeats=9)
    y = getattr(sp, f"Sparse{kind}Pool3d")(2)(x)
    blocks = x.indices // torch.tensor([1, 2, 2, 2])
    groups = [x.features[(blocks == cell).all(1)] for cell in y.indices]
    expected = [rows.amax(0).relu() if kind == "Max" else rows.mean(0) for rows in groups]
    assert_same_function(y.features, torch.stack(expected), x.features)


def test_a_submanifold_pool_keeps_the_rows():
    x = sparse()
    expected = at(max_pool3d(x.dense(), 3, 1, 1), x.indices).relu()
    torch.testing.assert_close(sp.SparseMaxPool3d(3, 1, 1, subm=True)(x).features, expected)


def test_dense_keeps_the_last_of_repeated_rows():
    x, expected = sparse(repeats=9), torch.zeros(2, *SHAPE, 3, dtype=torch.float64)
    for cell, row in zip(x.indices.tolist(), x.features, strict=True):
        expected[tuple(cell)] = row
    assert_same_function(x.dense(channels_first=False), expected, x.features)


def test_cells_outside_the_grid_are_cells_like_any_other():
    x, layer, down = sparse(), sp.SubMConv3d(3, 2, 3).double(), sp.SparseConv3d(3, 2, 3, 2, 1).double()
    tight = sp.SparseConvTensor(x.features, x.indices, [4, 5, 6], 2)
    assert torch.equal(layer(tight).features, layer(x).features)
    assert torch.equal(down(tight).dense(), down(x).dense()[..., :2, :3, :3])
    with pytest.raises(ValueError, match="within batch_size and spatial_shape"):
        tight.dense()


@pytest.mark.parametrize("cells", [[], [[0, 4, 0, 0]]], ids=["empty", "vanishing"])
def test_a_network_runs_and_trains_on_no_rows(cells):
    net = sp.SparseSequential(
        sp.SubMConv3d(3, 4, 3),
        sp.SparseConv3d(4, 4, 2, 2, indice_key="k"),
        nn.BatchNorm1d(4),
        nn.Linear(4, 2),
        sp.SparseAvgPool3d(1),
        sp.SubMConv3d(2, 2, 3),
    )
    x = sp.SparseConvTensor(torch.ones(len(cells), 3), torch.tensor(cells, dtype=torch.int32).view(-1, 4), SHAPE, 2)
    low, up = net(x), sp.SparseInverseConv3d(2, 3, 2, "k")
    assert torch.equal(low.dense(), torch.zeros(2, 2, 2, 3, 3))
    assert torch.equal(sp.SparseGlobalMaxPool()(low), torch.zeros(2, 2))
    assert torch.equal(up(low).features, up.bias.expand(len(cells), 3))
    assert low.indice_dict["k"].indice_pairs.shape == (2, 8, len(cells))
    up(low).features.sum().backward()
    assert not net[0].weight.grad.any() and net[2].num_batches_tracked == 0


REFUSED = {
    "must be int32": lambda x: sp.SparseConvTensor(x.features, x.indices.long(), SHAPE, 2),
    r"\(rows, 3\)": lambda x: sp.SparseConvTensor(x.features, x.indices, SHAPE[1:], 2),
    "5 rows of features": lambda x: sp.SubMConv3d(3, 3, 3)(x.replace_feature(x.features[:5])),
    "has 2 dimensions": lambda x: sp.SubMConv2d(3, 3, 3)(x),
    "outside batch_size": lambda x: sp.SparseGlobalAvgPool()(sp.SparseConvTensor(x.features, x.indices, SHAPE, 1)),
    "stride needs one value": lambda x: sp.SparseConv3d(3, 3, 3, stride=(2, 2)),
    "cannot be added": lambda x: sp.functional.sparse_add(x, sparse(channels=1)),
    "points must have the shape": lambda x: PointToVoxel([1, 1], [0, 0, 2, 2], 4, 9, 9)(x.features),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_cause(cause):
    with pytest.raises(ValueError, match=cause):
        REFUSED[cause](sparse())


def test_a_table_takes_any_key_and_keeps_its_last_value():
    keys = torch.tensor([2**63 - 1, -(2**63), -1, 0, 2**32, 2**31, -1])
    table = HashTable(keys.device, torch.int64, torch.float32)
    assert table.query(keys)[1].all()
    table.insert(keys, torch.arange(7.0))
    table.insert(keys[:1], torch.tensor([9.0]))
    assert table.query(keys)[0].tolist() == [9, 1, 6, 3, 4, 5, 6] and table.items()[2] == 6


def test_voxels_drop_what_is_not_finite_and_pad_with_their_own_mean():
    points = torch.tensor([[0.25, 1], [torch.nan, 2], [1.5, 3], [0.75, 5], [-torch.inf, 0], [1e30, 0]])
    voxelizer = PointToVoxel([1], [0, 2], 2, 9, 3)
    voxels, _, _, owners = voxelizer.generate_voxel_with_id(points, empty_mean=True)
    assert voxels.tolist() == [[[0.25, 1], [0.75, 5], [0.5, 3]], [[1.5, 3]] * 3]
    assert owners.tolist() == [0, -1, 1, 0, -1, -1]
    assert [part.shape for part in voxelizer(points[:0])] == [(0, 3, 2), (0, 1), (0,)]
