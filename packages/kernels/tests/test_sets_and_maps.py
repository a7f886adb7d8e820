"""The C++ and the reference, which share no code, give the same sets in the same order."""

import pytest
import torch

from hypervox import kernels


def topology(cells, dimension):
    offsets = torch.randint(-2, 3, (7 * dimension,), generator=torch.Generator().manual_seed(0)).tolist()
    ones, steps = [1] * dimension, [2] + [1] * (dimension - 1)
    distinct, index, inverse = kernels.unique(cells)
    coarse, parents = kernels.stride(distinct.cells, steps)
    grown = kernels.generate(cells // 2, offsets, ones, steps)
    tables = [kernels.neighbour_table(distinct, target, offsets, steps) for target in (coarse, kernels.cell_set(cells))]
    return [*distinct, index, inverse, *coarse, parents, *grown, *tables, kernels.lookup(coarse, cells)]


@pytest.mark.parametrize("dimension", range(1, 9))
@pytest.mark.parametrize(("rows", "corner"), [(0, 0), (300, -2), (300, -(2**31)), (300, 2**31 - 4)])
def test_back_ends_agree(dimension, rows, corner):
    cells = torch.randint(4, (dimension + 1, rows), generator=torch.Generator().manual_seed(dimension)).int().T
    cells[::2, 1:] += corner
    with kernels.use_backend("reference"):
        expected = topology(cells, dimension)
    for ours, theirs in zip(topology(cells, dimension), expected, strict=True):
        torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("backend", ["cpp", "reference"])
@pytest.mark.parametrize("offsets", [(0, 1), (1, 0), (0, 0), (0, 2), (1, 2), (0, -1), (-1, 0, 1)])
@pytest.mark.parametrize(("low", "high"), [(-4, 6), (-3, 5), (3, 3), (-(2**40), 2**40)])
def test_generated_cells_within_a_box(backend, offsets, low, high):
    cells = [-9, -4, -3, 1, 2, 5, 6]
    reached = sorted({cell - offset for cell in cells for offset in offsets})
    with kernels.use_backend(backend):
        given = torch.tensor([[7, cell] for cell in cells], dtype=torch.int32)
        found = kernels.generate(given, offsets, [-1], [2], torch.tensor([[low], [high]]))
    assert found.cells.tolist() == [[7, cell] for cell in reached if cell % 2 == 0 and low <= cell < high]


@pytest.mark.parametrize("backend", ["cpp", "reference"])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda cells: kernels.unique(cells.float()), "int32"),
        (lambda cells: kernels.unique(cells[0]), "shape"),
        (lambda cells: kernels.stride(cells, [0]), "positive"),
        (lambda cells: kernels.stride(cells, [3]), "int32 range"),
        (lambda cells: kernels.generate(cells, [-1], [1], [1]), "int32 range"),
        (lambda cells: kernels.generate(cells, [1], [1, 1], [1]), "scales"),
        (lambda cells: kernels.generate(cells, [1], [1], [1], torch.zeros(2, 1)), "box must be int64"),
        (lambda cells: kernels.generate(cells, [2**30], [2**30], [1]), "beyond"),
        (lambda cells: kernels.lookup(kernels.cell_set(cells), cells.repeat(1, 2)), "dimension"),
    ],
)
def test_bad_input_is_named(backend, call, message):
    with kernels.use_backend(backend), pytest.raises((TypeError, ValueError), match=message):
        call(torch.tensor([[0, -(2**31)]], dtype=torch.int32))
