"""Coordinates without their repeats."""

import torch
from torch import Tensor

from .._backends import backend_for, load_backend
from .._registry import define
from .._values import CellSet
from ._cells import check_cells, fake_set


def _run(cells: Tensor, backend: str) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return load_backend(backend).unique(cells)


def _fake(cells: Tensor, backend: str) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    distinct = fake_set(cells)
    index, inverse = (cells.new_empty(rows.shape[0], dtype=torch.int64) for rows in (distinct, cells))
    return distinct, cells.new_empty(distinct.shape[0]), index, inverse


operator = define("unique(Tensor cells, str backend) -> (Tensor, Tensor, Tensor, Tensor)", _run, _fake)


def unique(cells: Tensor) -> tuple[CellSet, Tensor, Tensor]:
    """Return the distinct coordinates in order of first occurrence, the first row of each, and each row's place."""
    check_cells(cells)
    distinct, order, index, inverse = operator(cells, backend_for(cells.device))
    return CellSet(distinct, order), index, inverse
