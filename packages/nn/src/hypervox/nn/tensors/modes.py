"""How duplicate coordinates merge, and whether new tensors share a manager."""

import enum
from typing import Literal

from torch import Tensor

from hypervox import kernels

from .._checks import require
from ..topology.rows import first_rows, take_rows
from .keys import naming
from .manager import CoordinateManager


class SparseTensorQuantizationMode(enum.Enum):
    """What becomes of the rows that share a cell.

    `RANDOM_SUBSAMPLE` keeps the first, and `NO_QUANTIZATION` refuses them. Booleans merge by OR. Splatting is done by
    `TensorField.splat`, not by a mode.
    """

    RANDOM_SUBSAMPLE = 0
    UNWEIGHTED_AVERAGE = 1
    UNWEIGHTED_SUM = 2
    NO_QUANTIZATION = 3
    MAX_POOL = 4
    SPLAT_LINEAR_INTERPOLATION = 5


class SparseTensorOperationMode(enum.Enum):
    """Whether a tensor that is given no manager makes its own, or uses the global one."""

    SEPARATE_COORDINATE_MANAGER = 0
    SHARE_COORDINATE_MANAGER = 1


_REDUCTIONS: dict[str, Literal["sum", "mean", "max"]] = {
    "UNWEIGHTED_AVERAGE": "mean",
    "UNWEIGHTED_SUM": "sum",
    "MAX_POOL": "max",
}
_operation_mode = SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER
_global_manager: CoordinateManager | None = None


def check_quantization_mode(mode: SparseTensorQuantizationMode) -> None:
    if not isinstance(mode, SparseTensorQuantizationMode):
        raise TypeError(f"quantization_mode must be a SparseTensorQuantizationMode, not {mode!r}")
    if mode is SparseTensorQuantizationMode.SPLAT_LINEAR_INTERPOLATION:
        raise ValueError("to splat, make a TensorField with another quantization_mode and call its splat()")


def merge_rows(features: Tensor, index: Tensor, starts: Tensor, mode: SparseTensorQuantizationMode) -> Tensor:
    """One row for each segment."""
    if mode.name in _REDUCTIONS:
        return kernels.gather_reduce(features, index, starts, _REDUCTIONS[mode.name])
    if mode is SparseTensorQuantizationMode.NO_QUANTIZATION:
        require((starts[1:] - starts[:-1] <= 1).all(), "NO_QUANTIZATION was asked for, but some rows share a cell")
    return take_rows(features, first_rows(index, starts))


def set_sparse_tensor_operation_mode(operation_mode: SparseTensorOperationMode) -> None:
    """Choose, for the whole process, whether new tensors share the global manager."""
    global _operation_mode
    if not isinstance(operation_mode, SparseTensorOperationMode):
        raise TypeError(f"operation_mode must be a SparseTensorOperationMode, not {operation_mode!r}")
    _operation_mode = operation_mode


def sparse_tensor_operation_mode() -> SparseTensorOperationMode:
    """Whether new tensors share the global manager."""
    return _operation_mode


def global_coordinate_manager() -> CoordinateManager | None:
    """The manager of `SHARE_COORDINATE_MANAGER` mode, or None before its first tensor."""
    return _global_manager


def set_global_coordinate_manager(coordinate_manager: CoordinateManager | None) -> None:
    """Replace the global manager."""
    global _global_manager
    _global_manager = coordinate_manager


def clear_global_coordinate_manager() -> None:
    """Let the next tensor begin a new global manager."""
    set_global_coordinate_manager(None)


def default_manager(dimension: int) -> CoordinateManager:
    if _operation_mode is SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER:
        return CoordinateManager(dimension)
    with naming():
        manager = _global_manager or CoordinateManager(dimension)
        set_global_coordinate_manager(manager)
    return manager
