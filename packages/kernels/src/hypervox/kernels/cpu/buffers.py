"""Tensors as the plain buffers that the C++ takes."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hypervox import coords

from .. import _native
from .._backends import backend_for
from .._registry import is_eager

_SMALLEST_POOLED = 2**17
_NUMPY_TYPES = {getattr(torch, name): np.dtype(name) for name in ("float32", "float64", "int32", "int64", "uint8")}
_NUMPY_TYPES[torch.bfloat16] = np.dtype("uint16")  # Its bits.
FLOATS = (torch.float32, torch.float64, torch.bfloat16)


def empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """An uninitialised tensor. Large ones come from the pool, which spares them a page fault every 4 KiB."""
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALLEST_POOLED or dtype not in _NUMPY_TYPES:
        return torch.empty(shape, dtype=dtype, device="cpu")
    memory = torch.from_numpy(coords.allocate(size).view(_NUMPY_TYPES[dtype]).reshape(shape))
    # Not a view, which autograd would not let a Function change in place.
    return memory if memory.dtype == dtype else memory.view(dtype).data


def storage_type(dtype: torch.dtype) -> torch.dtype:
    """The type in which convolution and batch norm read and write rows. float16 is widened."""
    return dtype if dtype in FLOATS else torch.float32


def compute_type(dtype: torch.dtype) -> torch.dtype:
    """The type of sums."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def array(tensor: Tensor | None, dtype: torch.dtype | None = None, *, any_strides: bool = False) -> Any:
    """A C-ordered NumPy view of the tensor in `dtype`, or of a copy where there is no such view.

    `Tensor.numpy` would forbid resizing the storage for ever, as FSDP must.
    """
    if tensor is None:
        return None
    dtype = dtype or tensor.dtype
    if not tensor.is_cpu or dtype not in _NUMPY_TYPES:
        raise TypeError(f"the C++ back end cannot read a tensor of {tensor.dtype} on {tensor.device}")
    if tensor.dtype != dtype or tensor.is_neg() or not (any_strides or tensor.is_contiguous()):
        tensor = empty(tensor.shape, dtype).copy_(tensor.detach())
    storage = tensor.untyped_storage()
    layout = (tensor.storage_offset(), tensor.shape, tensor.stride())
    return _native.borrow(storage, storage.data_ptr(), storage.nbytes(), _NUMPY_TYPES[dtype], *layout)


def view(result: Tensor) -> np.ndarray:
    """A new tensor from `empty`, for the C++ to fill.

    Unlike `array` this leaves the storage alone: autograd adds gradients in place only if Python has not seen theirs.
    """
    layout = (0, result.shape, result.stride())
    return _native.borrow(result, result.data_ptr(), result.nbytes, _NUMPY_TYPES[result.dtype], *layout)


def as_tensor(values: np.ndarray) -> Tensor:
    tensor = torch.from_numpy(values)
    # NumPy gives an empty array strides of 0, which tracing does not expect.
    return tensor if tensor.numel() else tensor.new_empty(tensor.shape)


def uses_pool(tensor: Tensor) -> bool:
    return tensor.is_cpu and backend_for(tensor.device) == "cpp"


def are_matrices(first: Tensor, *others: Tensor, types: tuple[torch.dtype, ...] = FLOATS) -> bool:
    """Whether these are matrices that the C++ may read, of one type and height."""
    return (
        uses_pool(first)
        and first.dtype in types
        and is_eager(first, *others)
        and all(
            t.is_cpu and t.dtype == first.dtype and t.dim() == 2 and t.shape[0] == first.shape[0]
            for t in (first, *others)
        )
    )
