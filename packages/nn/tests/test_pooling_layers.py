"""Pooling, broadcasting and the norms within a sample, against dense arrays and torch's norms."""

import itertools

import pytest
import torch

from hypervox import nn
from packages.nn.tests import oracle
from packages.nn.tests.oracle import assert_same_function, grid, random_sparse, read, shifted, sparse, table

WINDOWS = [(2, 2, 1), (3, 3, 1), (3, 2, 1), (2, 1, 2), (1, 2, 1)]


def windows(x, out, offsets, step):
    """The `(K, M, C)` values in each window, NaN where absent."""
    array = grid(x, step, absent=float("nan"))
    return torch.stack([read(shifted(array, offset), out.C, step) for offset in offsets])


def reduced(values, how):
    present = ~values.isnan()
    if how == "max":
        return torch.where(present.any(0), values.masked_fill(~present, -torch.inf).amax(0), 0)
    return values.masked_fill(~present, 0).sum(0) / (present.sum(0).clamp(min=1) if how == "mean" else 1)


@pytest.mark.parametrize(("size", "stride", "dilation"), WINDOWS)
@pytest.mark.parametrize("dimension", [1, 2, 3, 4])
def test_pooling_and_its_transposes(dimension, size, stride, dilation):
    step = 1 + dimension % 2
    x, options = random_sparse(dimension, step=step), {"dilation": dilation, "dimension": dimension}
    offsets = oracle.cube([size] * dimension, [dilation] * dimension)
    if size == stride:
        offsets = list(itertools.product(range(size), repeat=dimension))
    outs = {"sum": nn.SumPooling, "mean": nn.AvgPooling, "max": nn.MaxPooling}
    outs = {how: kind(size, stride, **options)(x) for how, kind in outs.items()}
    coarse = outs["sum"]
    values = windows(x, coarse, offsets, step)
    assert oracle.cell_set(coarse.C) == oracle.strided(x, [stride] * dimension)
    for how, out in outs.items():
        assert_same_function(out.F, reduced(values, how), x.F)
    values = windows(coarse, x, [[-move for move in offset] for offset in offsets], step)
    for how, kind in (("sum", nn.PoolingTranspose), ("mean", nn.AvgUnpooling)):
        assert_same_function(kind(size, stride, **options)(coarse).F, reduced(values, how), x.F)


def test_pooling_onto_given_coordinates():
    x = sparse({(0, 0): 1, (0, 1): 2, (0, 4): 4})
    assert table(nn.SumPooling(2, 2, dimension=1)(x, torch.tensor([[0, 8], [0, 0]]))) == {(0, 8): 0, (0, 0): 3}


def test_upsampling_copies_the_cell_that_holds_each():
    x = nn.SparseTensor(torch.tensor([[-5], [7]]), torch.tensor([[0, -3], [0, 3]]), 3)
    out = nn.Upsample(3, dimension=1)(x)
    assert out.dtype == torch.int64 and out.tensor_stride == [1]
    assert table(out) == {(0, cell): -5 if cell < 0 else 7 for cell in (-3, -2, -1, 3, 4, 5)}
    fine = sparse({(0, 1): 1, (0, 2): 2, (0, 3): 4})
    assert table(nn.Upsample(2, dimension=1)(nn.SumPooling(2, 2, dimension=1)(fine))) == {
        (0, 1): 1,
        (0, 2): 6,
        (0, 3): 6,
    }


def as_field(x):
    return nn.TensorField(x.F, x.C + torch.tensor([0] + [0.5] * x.D))


@pytest.mark.parametrize("wrap", [lambda x: x, as_field], ids=["sparse", "field"])
@pytest.mark.parametrize("dimension", [1, 2, 3, 4])
def test_global_pooling_and_broadcast(dimension, wrap):
    x = wrap(random_sparse(dimension))
    samples = [x.F[x.C[:, 0] == batch] for batch in (0, 2)]
    for kind, reduce in ((nn.GlobalSumPooling, "sum"), (nn.GlobalMaxPooling, "amax"), (nn.GlobalAvgPooling, "mean")):
        pooled, expected = kind()(x), torch.stack([getattr(rows, reduce)(0) for rows in samples])
        assert pooled.C.tolist() == [[batch] + [0] * dimension for batch in (0, 2)]
        assert_same_function(pooled.F, expected, x.F)
    spread = expected[x.C[:, 0].long() // 2]
    for kind, wanted in (
        (nn.Broadcast, spread),
        (nn.BroadcastAddition, x.F + spread),
        (nn.BroadcastMultiplication, x.F * spread),
        (nn.BroadcastConcatenation, torch.cat([x.F, spread], 1)),
    ):
        assert_same_function(kind()(x, pooled).F, wanted, x.F)


def test_a_sample_pruned_to_nothing_keeps_its_row():
    x = sparse({(0, 0): 1, (1, 0): -2, (2, 0): 3})
    kept = nn.Pruning()(x, x.F[:, 0] > 0)
    pooled = nn.cat(nn.GlobalMaxPooling()(kept), nn.GlobalMaxPooling()(x))
    assert pooled.F.tolist() == [[1, 1], [0, -2], [3, 3]]
    assert [len(rows) for rows in nn.Pruning()(x, x.F[:, 0] < 0).decomposed_features] == [0, 1, 0]


def test_each_batch_of_a_shared_manager_has_its_own_samples():
    first = sparse({(0, 0): 1, (1, 0): 2})
    second = sparse({(5, 0): 3}, coordinate_manager=first.coordinate_manager)
    assert table(nn.GlobalPooling()(first)) == {(0, 0): 1, (1, 0): 2}
    assert table(nn.GlobalPooling()(second)) == {(5, 0): 3}


def test_broadcast_finds_rows_by_batch_index():
    x = sparse({(0, 0): 1, (3, 0): 2, (3, 1): 3})
    assert nn.Broadcast()(x, sparse({(3, 8): 30, (1, 0): 10, (0, 0): 5})).F.tolist() == [[5], [30], [30]]
    with pytest.raises(ValueError, match="has no row"):
        nn.Broadcast()(x, sparse({(0, 0): 5}))
    with pytest.raises(ValueError, match="one global row each"):
        nn.Broadcast()(x, x)


@pytest.mark.parametrize(
    ("layer", "groups"), [(nn.InstanceNorm(6), 6), (nn.StableInstanceNorm(6), 6), (nn.GroupNorm(2, 6), 2)]
)
@pytest.mark.parametrize("dimension", [1, 4])
def test_norms_within_a_sample(dimension, layer, groups):
    x, layer = random_sparse(dimension, 6), layer.double()
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    out = layer(x).F
    for batch in (0, 2):
        rows = x.C[:, 0] == batch
        expected = torch.group_norm(x.F[rows].T[None], groups, layer.weight.flatten(), layer.bias.flatten(), layer.eps)
        assert_same_function(out[rows], expected[0].T, x.F, *layer.parameters())


def test_layer_norm():
    x = random_sparse(2, 5)
    centred = x.F - x.F.mean(1, keepdim=True)
    expected = centred / (centred.square().mean(1, keepdim=True) + 1e-5).sqrt()
    assert_same_function(nn.LayerNorm(5).double()(x).F, expected, x.F)


def test_squeeze_and_excitation():
    layer, x = nn.SELayer(4, 2).double(), random_sparse(2, 4)
    narrow, wide = layer.fc[0].linear, layer.fc[2].linear
    gates = [wide(narrow(x.F[x.C[:, 0] == batch].mean(0)).relu()).sigmoid() for batch in x.C[:, 0]]
    assert_same_function(layer(x).F, x.F * torch.stack(gates), x.F)
