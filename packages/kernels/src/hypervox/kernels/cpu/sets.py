"""Sets of coordinates, from `hypervox.coords`."""

from collections.abc import Sequence

from torch import Tensor

from hypervox import coords

from .._offsets import is_one_block, offset_rows
from ..reference.curves import curve_keys
from ..reference.sets import within
from .buffers import array, as_tensor


def sort_order(cells: Tensor) -> Tensor:
    return as_tensor(coords.sort_order(array(cells)))


def curve_order(samples: Tensor, steps: Tensor, hilbert: bool) -> Tensor:
    return sort_order(curve_keys(samples, steps, hilbert))


def unique(cells: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    rows = array(cells)
    index, inverse, _ = coords.unique(rows)
    distinct = rows.take(index, axis=0)
    return as_tensor(distinct), as_tensor(coords.sort_order(distinct)), as_tensor(index), as_tensor(inverse)


def stride(cells: Tensor, step: Sequence[int]) -> tuple[Tensor, Tensor]:
    coarse, parents = coords.stride(array(cells), [1, *step])
    return as_tensor(coarse), as_tensor(parents)


def generate(
    cells: Tensor, offsets: Sequence[int], scale: Sequence[int], step: Sequence[int], box: Tensor | None = None
) -> Tensor:
    if is_one_block(offsets, scale, step):
        return within(stride(cells, step)[0], box)
    return within(as_tensor(coords.generate(array(cells), offset_rows(offsets, scale), [1, *step])), box)
