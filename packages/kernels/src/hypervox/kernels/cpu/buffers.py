"""Tensors as the plain buffers that the C++ takes."""

import math
from typing import Any

import torch
from torch import Tensor

from hypervox import coords

_SMALLEST_POOLED = 2**17


def empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """An uninitialised tensor. Large ones come from the pool, which spares them a page fault every 4 KiB."""
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALLEST_POOLED or dtype == torch.bfloat16:  # NumPy has no bfloat16.
        return torch.empty(shape, dtype=dtype, device="cpu")
    return torch.from_numpy(coords.allocate(size).view(str(dtype).removeprefix("torch.")).reshape(shape))


def compute_type(dtype: torch.dtype) -> torch.dtype:
    """The C++ has float32 and float64; half types are widened, so they accumulate in float32."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def array(tensor: Tensor | None, dtype: torch.dtype | None = None) -> Any:
    """A C-ordered NumPy view of the tensor in `dtype`, or of a copy where there is no such view."""
    if tensor is None:
        return None
    tensor = tensor.detach()
    if not tensor.is_contiguous() or dtype not in (None, tensor.dtype):
        tensor = empty(tensor.shape, dtype or tensor.dtype).copy_(tensor)
    return tensor.resolve_neg().numpy()


def as_tensor(values: object) -> Tensor:
    tensor = torch.from_numpy(values)
    # NumPy gives an empty array strides of 0, which tracing does not expect.
    return tensor if tensor.numel() else tensor.new_empty(tensor.shape)


def are_matrices(first: Tensor, *others: Tensor) -> bool:
    """Whether these are float32 or float64 matrices on the CPU, of one type and height."""
    return first.dtype in (torch.float32, torch.float64) and all(
        t.is_cpu and t.dtype == first.dtype and t.dim() == 2 and t.shape[0] == first.shape[0] for t in (first, *others)
    )
