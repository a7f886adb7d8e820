"""FlexGEMM's operators against torch's dense ones, and against what defines each curve."""

import pytest
import torch
from torch.nn import functional

from flex_gemm.ops import grid_sample, serialize, spconv
from tests import kit

SHAPE = (2, 3, 7, 6, 5)


@pytest.fixture
def scan():
    feats, coords = kit.scan(90, 3, SHAPE[2:], dtype=torch.float64)
    return feats.requires_grad_(), coords


def dense(feats, coords):
    out = feats.new_zeros(SHAPE[0], *SHAPE[2:], feats.shape[1]).index_put(tuple(coords.long().T), feats)
    return out.movedim(-1, 1)


def at(array, coords):
    return array.movedim(1, -1)[tuple(coords.long().T)]


def parameters(size):
    generator = torch.Generator().manual_seed(1)
    shapes = (4, *size, 3), (4,)
    return [torch.randn(shape, generator=generator, dtype=torch.float64, requires_grad=True) for shape in shapes]


def assert_same_with_gradients(found, expected, inputs):
    torch.testing.assert_close(found, expected)
    gradients = [torch.autograd.grad(out.sin().sum(), inputs) for out in (found, expected)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(("size", "dilation"), [((3, 3, 3), (1, 1, 1)), ((1, 3, 5), (1, 2, 1)), ((1, 1, 1), (1, 1, 1))])
def test_submanifold_convolution(scan, size, dilation):
    weight, bias = parameters(size)
    found, cache = spconv.sparse_submanifold_conv3d(*scan, SHAPE, weight, bias, dilation=dilation)
    expected = functional.conv3d(dense(*scan), weight.movedim(-1, 1), bias, 1, "same", dilation)
    assert_same_with_gradients(found, at(expected, scan[1]), (scan[0], weight, bias))
    again, kept = spconv.SubMConv3dFunction.apply(*scan, SHAPE, cache, weight, bias)
    assert kept is cache and torch.equal(again, found)


@pytest.mark.parametrize(
    ("size", "window"),
    [((3, 3, 3), ((2, 2, 2), (1, 1, 1), (1, 1, 1))), ((2, 3, 1), ((1, 3, 2), (2, 0, 0), (2, 1, 1)))],
)
def test_regular_convolution(scan, size, window):
    weight, bias = parameters(size)
    found, cells, cache = spconv.sparse_conv3d(*scan, SHAPE, weight, bias, None, None, *window)
    reads = functional.conv3d(dense(torch.ones(90, 1), scan[1]), torch.ones(1, 1, *size), None, *window)
    assert cells.dtype == torch.int32 and cells.tolist() == reads[:, 0].nonzero().tolist()
    expected = functional.conv3d(dense(*scan), weight.movedim(-1, 1), bias, *window)
    assert_same_with_gradients(found, at(expected, cells), (scan[0], weight, bias))

    for given in (None, cells):
        again, same_cells, kept = spconv.SparseConv3dFunction.apply(*scan, SHAPE, cache, weight, bias, given, *window)
        assert kept is cache and torch.equal(again, found) and torch.equal(same_cells, cells)
    some = cells.flip(0)[::2].contiguous()
    for given in (None, cache):
        found = spconv.sparse_conv3d(*scan, SHAPE, weight, bias, given, some, *window)[0]
        torch.testing.assert_close(found, at(expected, some))


def test_a_cache_of_other_coordinates_is_not_trusted(scan):
    feats, coords = scan
    weight, _ = parameters((3, 3, 3))
    _, cache = spconv.sparse_submanifold_conv3d(feats, coords, SHAPE, weight)
    assert cache["neighbor_map"][:, 13].tolist() == list(range(90))
    coords[:, 1] = 6 - coords[:, 1]
    found, _ = spconv.sparse_submanifold_conv3d(feats, coords, SHAPE, weight, None, cache)
    torch.testing.assert_close(found, at(functional.conv3d(dense(*scan), weight.movedim(-1, 1), padding=1), coords))


@pytest.mark.parametrize(("setting", "mode"), [(1, "z_order"), (2, "hilbert")])
def test_new_cells_follow_the_chosen_curve(scan, monkeypatch, setting, mode):
    weight, _ = parameters((3, 3, 3))
    plain, plain_cells, _ = spconv.sparse_conv3d(*scan, SHAPE, weight)
    monkeypatch.setattr(spconv, "SERIALIZATION_MODE", setting)
    found, cells, _ = spconv.sparse_conv3d(*scan, SHAPE, weight)
    order = serialize.encode_seq(plain_cells, SHAPE, mode).argsort()
    assert torch.equal(cells, plain_cells[order])
    torch.testing.assert_close(found, plain[order])


@pytest.mark.parametrize("mode", ["nearest", "trilinear"])
def test_sampling(scan, mode):
    extent = torch.tensor(SHAPE[2:])
    grid = torch.rand(2, 200, 3, generator=torch.Generator().manual_seed(2), dtype=torch.float64) * (extent + 1)
    grid.requires_grad_()

    def sampled(feats):
        places = (2 * grid / extent - 1).flip(-1)[:, None, None]
        out = functional.grid_sample(dense(feats, scan[1]), places, mode.replace("tri", "bi"), align_corners=False)
        return out[:, :, 0, 0].mT

    weights = sampled(torch.ones_like(scan[0]))
    expected = sampled(scan[0]) / weights.masked_fill(weights == 0, 1)
    found = grid_sample.grid_sample_3d(*scan, SHAPE, grid, mode)
    torch.testing.assert_close(found, expected)
    assert torch.autograd.grad(found.sum(), (scan[0], grid), allow_unused=True)[1] is None
    inputs = (scan[0], grid) if mode == "trilinear" else scan[0]
    assert_same_with_gradients(grid_sample.grid_sample_3d_torch(*scan, SHAPE, grid, mode), expected, inputs)


@pytest.mark.parametrize("mode", ["nearest", "trilinear"])
def test_points_that_are_far_away_or_not_numbers_read_zeros(mode):
    grid = torch.tensor([[[-1e-3, 0.5, 0.5], [torch.nan, 0, 0], [1e20, 0, 0], [0, -torch.inf, 0]]])
    found = grid_sample.grid_sample_3d(torch.ones(1, 1).half(), torch.zeros(1, 4).int(), SHAPE, grid, mode)
    assert found.dtype == torch.float16 and found.flatten().tolist() == [1, 0, 0, 0]


def test_the_z_order_code_interleaves_the_bits():
    coords = torch.tensor([[1, 0b110, 0b011, 0b001]], dtype=torch.int32)
    assert serialize.encode_seq(coords, SHAPE).tolist() == [0b1_100_110_011]


@pytest.mark.parametrize("side", [2, 4, 8, 16])
def test_the_hilbert_curve_visits_every_cell_by_single_steps(side):
    path = serialize.decode_seq(torch.arange(side**3, dtype=torch.int32), (1, 1, side, side, side), "hilbert")
    assert len(path.unique(dim=0)) == side**3 and (path.diff(dim=0).abs().sum(1) == 1).all()
    assert path[0].tolist() == [0, 0, 0, 0] and path[-1].tolist() == [0, side - 1, 0, 0]


@pytest.mark.parametrize("mode", ["z_order", "hilbert"])
@pytest.mark.parametrize(
    ("samples", "side", "dtype"),
    [(3, 1, torch.int32), (4, 2**10, torch.int32), (5, 2**10, torch.int64), (2, 2**21, torch.int64)],
)
def test_codes_decode_to_their_coordinates(mode, samples, side, dtype):
    coords = torch.randint(side, (100, 4), generator=torch.Generator().manual_seed(0), dtype=torch.int32)
    coords[:, 0] = torch.arange(100) % samples
    shape = (samples, 1, side, side, side)
    codes = serialize.encode_seq(coords, shape, mode)
    assert codes.dtype == dtype and torch.equal(serialize.decode_seq(codes, shape, mode), coords)


def test_bad_input_is_named(scan):
    feats, coords = scan
    weight, _ = parameters((3, 3, 3))
    _, cache = spconv.sparse_submanifold_conv3d(feats, coords, SHAPE, weight)
    for message, call in {
        "odd size": lambda: spconv.sparse_submanifold_conv3d(feats, coords, SHAPE, weight[:, :2]),
        "cache is for": lambda: spconv.sparse_submanifold_conv3d(feats, coords, SHAPE, weight[:, :1], None, cache),
        "distinct cells": lambda: spconv.sparse_submanifold_conv3d(feats, coords * 0, SHAPE, weight),
        r"\(rows, 4\)": lambda: spconv.sparse_conv3d(feats, coords[:, 1:], SHAPE, weight),
        "outside the grid": lambda: serialize.encode_seq(coords + 4, SHAPE),
        "64 is the most": lambda: serialize.encode_seq(coords, (2, 1, 2**22, 1, 1)),
        "'nearest' or 'trilinear'": lambda: grid_sample.grid_sample_3d(feats, coords, SHAPE, feats[None], "cubic"),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
