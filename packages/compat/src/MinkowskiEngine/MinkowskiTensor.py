"""What sparse tensors and fields share."""

from hypervox import nn
from hypervox.nn import (
    SparseTensorOperationMode,
    SparseTensorQuantizationMode,
    clear_global_coordinate_manager,
    global_coordinate_manager,
    set_global_coordinate_manager,
    set_sparse_tensor_operation_mode,
    sparse_tensor_operation_mode,
)

__all__ = [
    "COORDINATE_KEY_DIFFERENT_ERROR",
    "COORDINATE_MANAGER_DIFFERENT_ERROR",
    "SparseTensorOperationMode",
    "SparseTensorQuantizationMode",
    "Tensor",
    "clear_global_coordinate_manager",
    "global_coordinate_manager",
    "set_global_coordinate_manager",
    "set_sparse_tensor_operation_mode",
    "sparse_tensor_operation_mode",
]

Tensor = nn.TensorBase
COORDINATE_KEY_DIFFERENT_ERROR = "the tensors are on different coordinates"
COORDINATE_MANAGER_DIFFERENT_ERROR = "the tensors belong to different coordinate managers"
