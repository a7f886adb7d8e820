"""What sparse tensors and fields share."""

import enum

from hypervox import nn
from hypervox.nn import (  # noqa: F401
    SparseTensorQuantizationMode,
    clear_global_coordinate_manager,
    global_coordinate_manager,
    set_global_coordinate_manager,
    set_sparse_tensor_operation_mode,
)

Tensor = nn.TensorBase
COORDINATE_KEY_DIFFERENT_ERROR = "the tensors are on different coordinates"
COORDINATE_MANAGER_DIFFERENT_ERROR = "the tensors belong to different coordinate managers"


class SparseTensorOperationMode(enum.IntEnum):
    """`hypervox.nn.SparseTensorOperationMode`, with the spellings of 0.4 too."""

    SEPARATE_COORDINATE_MANAGER = SEPARATE_COORDS_MANAGER = 0
    SHARE_COORDINATE_MANAGER = SHARE_COORDS_MANAGER = 1


def sparse_tensor_operation_mode() -> SparseTensorOperationMode:
    """Whether new tensors share the global manager."""
    return SparseTensorOperationMode(nn.sparse_tensor_operation_mode())
