"""The cells that a list of offsets reaches from a set."""

from collections.abc import Sequence

from torch import Tensor

from .._backends import backend_for, load_backend
from .._registry import define
from .._values import CellSet
from ._cells import check_offsets, check_step, fake_set, in_sorted_order


def _run(cells: Tensor, offsets: Sequence[int], scale: Sequence[int], step: Sequence[int], backend: str) -> Tensor:
    return load_backend(backend).generate(cells, offsets, scale, step)


def _fake(cells: Tensor, offsets: Sequence[int], scale: Sequence[int], step: Sequence[int], backend: str) -> Tensor:
    return fake_set(cells)


operator = define("generate(Tensor cells, int[] offsets, int[] scale, int[] step, str backend) -> Tensor", _run, _fake)


def generate(cells: Tensor, offsets: Sequence[int], scale: Sequence[int], step: Sequence[int]) -> CellSet:
    """Return the distinct ``cell + offset * scale`` that are multiples of `step`, sorted.

    `offsets` is flat, with `D` numbers per offset; `scale` and `step` have one per axis.
    """
    check_offsets(cells, offsets, scale)
    check_step(cells, step)
    return in_sorted_order(operator(cells, offsets, scale, step, backend_for(cells.device)))
