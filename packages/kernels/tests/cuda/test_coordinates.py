"""Sets and maps equal the reference's, row for row."""

import itertools

import numpy as np
import pytest
import torch

from hypervox import kernels

pytestmark = pytest.mark.usefixtures("guarded_memory")
LOW, HIGH = -(2**31), 2**31 - 1


def cube(size, dimension=3):
    steps = range(size) if size % 2 == 0 else range(-(size // 2), size // 2 + 1)
    return [step for offset in itertools.product(steps, repeat=dimension) for step in reversed(offset)]


def agree(operation, device, *tensors):
    found = operation(*(tensor.to(device) for tensor in tensors))
    with kernels.use_backend("reference"):
        expected = operation(*tensors)
    torch.testing.assert_close(found, expected, rtol=0, atol=0, check_device=False)
    return expected


def table(offsets, scale):
    return lambda a, b: kernels.neighbour_table(kernels.cell_set(a), kernels.cell_set(b), offsets, scale)


def extremes(rows, dimension):
    values = torch.tensor([LOW, LOW + 1, -1, 0, 1, HIGH - 1, HIGH], dtype=torch.int32)
    return values[torch.randint(len(values), (rows, 1 + dimension))]


@pytest.mark.parametrize(("dimension", "span"), [(1, 90), (2, 11), (3, 5), (4, 4), (7, 2), (40, 2)])
@pytest.mark.parametrize("rows", [0, 1, 300])
def test_sets(device, random_cells, dimension, span, rows):
    cells = random_cells(rows, dimension, span, distinct=False)
    step = [2 + axis % 2 for axis in range(dimension)]
    agree(lambda c: (kernels.cell_set(c), kernels.unique(c), kernels.stride(c, step)), device, cells)


@pytest.mark.parametrize("step", [(1, 1), (2, 2), (1, 3), (50, 50)])
@pytest.mark.parametrize("rows", [0, 60])
def test_generated_sets(device, random_cells, step, rows):
    cells = random_cells(rows, 2, 9)
    agree(lambda c: kernels.generate(c, cube(3, 2), (-1, 2), step), device, cells)


@pytest.mark.parametrize(("size", "step"), [(3, (1, 1)), (3, (2, 2)), (2, (2, 2))])
def test_generated_sets_within_a_box(device, random_cells, size, step):
    cells, box = random_cells(60, 2, 9), torch.tensor([[-2, 1], [2, 2**40]])
    found = agree(lambda c, b: kernels.generate(c, cube(size, 2), (-1, -1), step, b), device, cells, box)
    assert 0 < len(found.cells) < len(kernels.generate(cells, cube(size, 2), (-1, -1), step).cells)


def test_generating_keeps_nothing_when_nothing_is_aligned(device):
    cells = torch.ones(3, 3, dtype=torch.int32)
    assert len(agree(lambda c: kernels.generate(c, (0, 0, 2, 2), (1, 1), (2, 2)), device, cells).cells) == 0


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_the_whole_int32_range(device, dimension):
    cells = extremes(200, dimension)
    found, *_ = agree(kernels.unique, device, cells)
    agree(lambda c: kernels.stride(c, (2,) * dimension), device, cells)
    for scale in (1, HIGH, 2**32):  # A neighbour past the range must not wrap round.
        agree(table(cube(3, dimension), (scale,) * dimension), device, found.cells, cells[:50])


def test_new_coordinates_must_fit_int32(device):
    cells = torch.tensor([[0, LOW], [0, HIGH]], dtype=torch.int32, device=device)
    with pytest.raises(ValueError, match="outside the int32 range"):
        kernels.stride(cells, (3,))
    with pytest.raises(ValueError, match="outside the int32 range"):
        kernels.generate(cells, (1,), (1,), (1,))
    assert kernels.generate(cells, (2,), (1,), (2,)).cells.tolist() == [[0, LOW + 2]]  # The other is skipped anyway.


def test_too_many_candidates_are_refused_at_once(device):
    cells = torch.zeros(1, 2, dtype=torch.int32, device=device).expand(2**30, 2)
    with pytest.raises(ValueError, match="that can be sorted"):
        kernels.generate(cells, (0, 1), (1,), (1,))


@pytest.mark.parametrize(
    ("offsets", "scale", "span"),
    [
        (cube(3), (1, 1, 1), 6),
        (cube(2), (-1, -1, -1), 6),
        (cube(5, 1), (7,), 120),
        (cube(3, 2), (2, -3), 12),
        (cube(2, 4), (1, 1, 1, 1), 3),
        ([0, 5, 0, 0, 1, -2, 0, 5, 0, -4], (1, 1), 12),
        ([0] * 7 + [1] * 7, (1,) * 7, 2),
    ],
)
def test_neighbour_tables(device, random_cells, offsets, scale, span):
    source = random_cells(256, len(scale), span)
    target = random_cells(140, len(scale), span + 2, distinct=False, seed=1)
    expected = agree(table(offsets, scale), device, source, target)
    assert (expected >= 0).any() and (expected < 0).any()


@pytest.mark.parametrize("source_rows", [0, 1, 2, 3, 4, 7, 8, 9])
def test_lookup_reaches_both_ends(device, source_rows):
    cells = torch.stack([torch.zeros(12), torch.arange(-1, 11)], 1).int()
    for queries in (cells, cells[:0]):
        agree(lambda a, b: kernels.lookup(kernels.cell_set(a), b), device, cells[1 : 1 + source_rows], queries)


def test_strided_coordinates(device, random_cells):
    cells = random_cells(80, 4, 4, distinct=False)
    agree(lambda c: kernels.unique(c[1::2, 1:]), device, cells)


@pytest.mark.parametrize(
    ("rows", "words", "dtype"),
    [(24, 1, torch.uint8), (25, 2, torch.int64), (576, 1, torch.int32), (577, 2, torch.int64), (90, 5, torch.int64)],
)
@pytest.mark.parametrize("is_merged", [True, False])
def test_sorting_is_stable(device, monkeypatch, rows, words, dtype, is_merged):
    from hypervox.kernels.cuda import sorting

    if not is_merged:
        monkeypatch.setattr(sorting, "MOST_MERGED", rows - 1)
    limits = torch.iinfo(dtype)
    keys = torch.tensor([limits.min, 0, 1, 77, limits.max], dtype=dtype)[torch.randint(5, (words, rows))]
    assert sorting.argsort(keys.to(device)).tolist() == np.lexsort(keys.numpy()[::-1]).tolist()


@pytest.mark.parametrize("size", [3, 5])
def test_maps_list_every_pair_once_and_tiles_skip_absent_offsets(device, random_cells, size):
    from hypervox.kernels.cuda import maps, pairs

    cells = random_cells(400, 2, 60)
    with kernels.use_backend("reference"):
        expected = table(cube(size, 2), (1, 1))(cells, cells)
    found = kernels.cell_set(cells.to(device))
    tiles = maps.tiles_of(kernels.kernel_map(found, found, cube(size, 2), (1, 1)).parts)
    assert torch.equal(tiles.table().cpu(), expected) and maps.count_pairs(tiles) == (expected >= 0).sum()
    assert sorted(tiles.order.tolist()) == list(range(len(cells)))
    for rows, (count, *offsets) in zip(tiles.order.cpu().split(128), tiles.live.tolist(), strict=True):
        assert offsets[:count] == (expected[rows] >= 0).any(0).nonzero()[:, 0].tolist()
    assert tiles.live[:, 0].min() < size**2
    starts, stride, sources, targets = pairs.pairs_of(list(tiles))
    for column, (start, end) in zip(expected.T.tolist(), itertools.pairwise(starts[::stride].tolist()), strict=True):
        listed = sorted(zip(targets[start:end].tolist(), sources[start:end].tolist(), strict=True))
        assert listed == [(row, source) for row, source in enumerate(column) if source >= 0]
