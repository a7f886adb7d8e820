"""The permutation that sorts coordinates."""

from torch import Tensor

from .._backends import backend_for, load_backend
from .._registry import define
from .._values import CellSet
from ._cells import check_cells


def _run(cells: Tensor, backend: str) -> Tensor:
    return load_backend(backend).sort_order(cells)


def _fake(cells: Tensor, backend: str) -> Tensor:
    return cells.new_empty(cells.shape[0])


operator = define("sort_order(Tensor cells, str backend) -> Tensor", _run, _fake)


def cell_set(cells: Tensor) -> CellSet:
    """Pair `(N, 1 + D)` int32 coordinates, as they are, with the stable permutation that sorts them."""
    check_cells(cells)
    return CellSet(cells, operator(cells, backend_for(cells.device)))
