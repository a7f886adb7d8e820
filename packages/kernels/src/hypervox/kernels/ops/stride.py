"""The coarser cells that hold a set."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._backends import backend_for, load_backend
from .._registry import define
from .._values import CellSet
from ._cells import check_step, fake_set, in_sorted_order


def _run(cells: Tensor, step: Sequence[int], backend: str) -> tuple[Tensor, Tensor]:
    return load_backend(backend).stride(cells, step)


def _fake(cells: Tensor, step: Sequence[int], backend: str) -> tuple[Tensor, Tensor]:
    return fake_set(cells), cells.new_empty(cells.shape[0], dtype=torch.int64)


operator = define("stride(Tensor cells, int[] step, str backend) -> (Tensor, Tensor)", _run, _fake)


def stride(cells: Tensor, step: Sequence[int]) -> tuple[CellSet, Tensor]:
    """Return the distinct ``floor(cells / step) * step``, sorted, and each row's place among them."""
    check_step(cells, step)
    coarse, parents = operator(cells, step, backend_for(cells.device))
    return in_sorted_order(coarse), parents
