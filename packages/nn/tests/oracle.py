"""Random sparse tensors, and dense stand-ins for them that use none of the library's maps."""

import itertools

import torch

from hypervox import nn

# Dense grids run from -REACH to REACH - 1 on each axis, in cells. It is a multiple of every stride in the tests.
REACH = {1: 24, 2: 18, 3: 12, 4: 6}
SPAN = {1: 9, 2: 4, 3: 3, 4: 2}


def random_cells(dimension, rows=30, step=1, batches=(0, 2)):
    """Distinct cells in random order, with negative coordinates and a skipped batch index."""
    axis = range(-SPAN[dimension], SPAN[dimension])
    cells = torch.tensor(list(itertools.product(batches, *[axis] * dimension)), dtype=torch.int32)
    cells[:, 1:] *= step
    return cells[torch.randperm(len(cells))[: min(rows, len(cells) * 2 // 3)]]


def random_sparse(dimension, channels=2, rows=30, step=1, **options):
    cells = random_cells(dimension, rows, step)
    features = torch.randn(len(cells), channels, dtype=torch.float64, requires_grad=True)
    return nn.SparseTensor(features, cells, step, **options)


def sparse(rows, **options):
    """A one-channel tensor from {(batch, *cell): value}."""
    return nn.SparseTensor(torch.tensor([[float(v)] for v in rows.values()]), torch.tensor(list(rows)), **options)


def table(x):
    return dict(zip(map(tuple, x.C.tolist()), x.F[:, 0].tolist(), strict=True))


def _places(cells, step):
    return (cells[:, 0].long(), *(cells[:, 1:].long() // step + REACH[cells.shape[1] - 1]).unbind(1))


def grid(x, step=1, features=None, absent=0.0):
    """The `(3, C, *extent)` array of a sparse tensor, `step` to a cell."""
    features = x.F if features is None else features
    empty = features.new_full((3, *[2 * REACH[x.D]] * x.D, features.shape[1]), absent)
    return empty.index_put(_places(x.C, step), features).movedim(-1, 1)


def read(dense, cells, step=1):
    return dense.movedim(1, -1)[_places(cells, step)]


def shifted(dense, offset):
    """The array whose cell `u` holds ``dense[u + offset]``."""
    return dense.roll([-move for move in offset], list(range(2, dense.dim())))


def cube(sizes, dilations=None):
    axes = [range(-(size // 2), size // 2 + 1) if size % 2 else range(size) for size in sizes]
    axes = [[step * d for step in axis] for axis, d in zip(axes, dilations or [1] * len(sizes), strict=True)]
    return [offset[::-1] for offset in itertools.product(*axes[::-1])]


def cell_set(cells):
    return set(map(tuple, cells.tolist()))


def strided(x, strides):
    steps = torch.tensor([1, *x.tensor_stride]) * torch.tensor([1, *strides])
    return cell_set(x.C // steps * steps)


def assert_same_function(found, expected, *leaves):
    """The values agree, and so do the gradients along a random direction."""
    torch.testing.assert_close(found, expected)
    probe = torch.randn_like(found)
    gradients = [torch.autograd.grad(out, leaves, probe, retain_graph=True) for out in (found, expected)]
    torch.testing.assert_close(*gradients)
