"""Curves, attention and Point Transformer V3."""

import itertools

import pytest
import torch

from hypervox import nn
from hypervox.nn import topology
from packages.nn.tests.beyond_convolution import check_serialized_attention, check_window_attention, scattered_cells


def along(cells, *options, spacing=1):
    return cells[topology.curve_order(topology.Cells(cells, spacing), *options)]


def cube(side, dimension, sample=0):
    cells = torch.tensor(list(itertools.product([sample], *[range(side)] * dimension)), dtype=torch.int32)
    return cells[torch.randperm(len(cells))]


@pytest.mark.parametrize(("side", "dimension"), [(16, 1), (2, 2), (32, 2), (4, 3), (16, 3), (8, 4)])
def test_hilberts_curve_steps_to_a_neighbour_and_fills_each_block_in_turn(side, dimension):
    line = along(cube(side, dimension) * 3 - torch.tensor([0, *[40] * dimension]), "hilbert", spacing=3)[:, 1:]
    line = (line + 40) // 3
    assert (line.diff(dim=0).abs().sum(1) == 1).all()
    for width in (2**power for power in range(side.bit_length())):
        blocks = (line // width).unflatten(0, (-1, width**dimension))
        assert (blocks == blocks[:, :1]).all()


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0)])
def test_mortons_curve_interleaves_bits_over_the_whole_range(axes):
    cells = torch.randint(-(2**31), 2**31, (200, 4), dtype=torch.int32)
    cells[:, 0] %= 2
    cells[:100, 1:] >>= 28
    corners = [cells[cells[:, 0] == sample, 1:].amin(0).tolist() for sample in (0, 1)]

    def key(cell):
        digits = [f"{cell[1 + axis] - corners[cell[0]][axis]:032b}" for axis in axes]
        return cell[0], list(zip(*digits, strict=True))

    cells = cells.unique(dim=0)
    assert along(cells, "morton", axes).tolist() == sorted(cells.tolist(), key=key)


@pytest.mark.parametrize("dimension", [2, 3, 4])
@pytest.mark.parametrize("reach", [9, 17, 33, 2**31 - 1])
def test_a_curve_does_not_depend_on_other_samples(dimension, reach):
    own, wide = (
        cube(4, dimension),
        torch.tensor([[1, *[end] * dimension] for end in (-reach, reach)], dtype=torch.int32),
    )
    assert torch.equal(along(torch.cat([wide, own]), "hilbert")[:-2], along(own, "hilbert"))


@pytest.mark.parametrize("rows", [0, 1, 150])
@pytest.mark.parametrize("check", [check_window_attention, check_serialized_attention])
def test_attention_matches_a_masked_product(check, rows):
    check(rows)


def test_groups_are_cached():
    cells = topology.Cells(cube(4, 3))
    for make in (lambda: topology.windows(cells, 2), lambda: topology.patches(cells, 20)):
        assert make() is make()


def test_nan_stays_in_its_sample():
    cells = scattered_cells(200, 3)
    x = nn.SparseTensor(torch.randn(len(cells), 4).masked_fill(cells[:, :1] == 0, torch.nan), cells)
    for layer in (nn.WindowAttention(4, 2, 4, dimension=3), nn.SerializedAttention(4, 2, 32)):
        assert torch.equal(layer(x).F.isnan().any(1), cells[:, 0] == 0)


def test_misuse_is_named():
    x = nn.SparseTensor(torch.ones(1, 4), torch.zeros(1, 3))
    for job, message in (
        (lambda: nn.SerializedAttention(4, 3), "do not divide"),
        (lambda: nn.SerializedAttention(8, 2)(x), "the layer takes 8"),
        (lambda: nn.SerializedAttention(4, 2, curve="peano")(x), "'morton' or 'hilbert'"),
        (lambda: nn.SerializedAttention(4, 2, axes=(0, 0))(x), "axes must hold"),
        (lambda: nn.SerializedAttention(4, 2)(nn.GlobalMaxPooling()(x)), "global pooling"),
        (lambda: nn.WindowAttention(4, 2, 4, dimension=3)(x), "has dimension 3"),
    ):
        with pytest.raises(ValueError, match=message):
            job()


def test_point_transformer_has_the_published_size():
    with torch.device("meta"):
        assert round(sum(p.numel() for p in nn.models.PointTransformerV3(6, 20).parameters()) / 1e5) == 462


@pytest.mark.parametrize("dimension", [2, 3])
def test_point_transformer_keeps_samples_and_rows_apart(dimension):
    net, cells = nn.models.PointTransformerV3Small(3, 5, dimension).double().eval(), scattered_cells(400, dimension)
    features, own = torch.randn(len(cells), 3, dtype=torch.float64), (cells[:, 0] == 0).nonzero()[:, 0].flip(0)
    whole = net(nn.SparseTensor(features, cells)).F
    torch.testing.assert_close(nn.fuse(net)(nn.SparseTensor(features[own], cells[own])).F, whole[own])
    for rows in (0, len(cells)):
        with torch.autocast("cpu"):
            out = net.float().train()(nn.SparseTensor(features[:rows].float(), cells[:rows])).F
        assert all(part.isfinite().all() for part in torch.autograd.grad(out.square().sum(), list(net.parameters())))
