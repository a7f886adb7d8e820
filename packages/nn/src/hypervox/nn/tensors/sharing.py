"""Whether new tensors share one manager, so that the keys of one are known to the others."""

import enum

from .manager import CoordinateManager


class SparseTensorOperationMode(enum.IntEnum):
    """Whether a tensor that is given no manager makes its own, or uses the global one."""

    SEPARATE_COORDINATE_MANAGER = 0
    SHARE_COORDINATE_MANAGER = 1


_operation_mode = SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER
_global_manager: CoordinateManager | None = None


def set_sparse_tensor_operation_mode(operation_mode: SparseTensorOperationMode) -> None:
    """Choose, for the whole process, whether new tensors share the global manager. They can be combined either way."""
    global _operation_mode
    _operation_mode = SparseTensorOperationMode(operation_mode)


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


def default_manager(kind: type[CoordinateManager], dimension: int) -> CoordinateManager:
    if _operation_mode is SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER:
        return kind(D=dimension)
    manager = _global_manager or kind(D=dimension)
    set_global_coordinate_manager(manager)
    return manager
