"""Arguments that are one number, or one for each axis."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

__all__ = ["make_divisible", "make_ntuple", "make_tensor"]

PerAxis: TypeAlias = int | Sequence[int] | np.ndarray | Tensor


def make_ntuple(x: PerAxis, ndim: int) -> tuple[int, ...]:
    """A tuple of `ndim` numbers, from one or from as many."""
    values: Any = x.squeeze().tolist() if isinstance(x, (Tensor, np.ndarray)) else x
    if not isinstance(values, (tuple, list)):
        values = (values,) * ndim
    if len(values) != ndim:
        raise ValueError(f"expected one value or {ndim}, not {x}")
    numbers: list[Any] = [value if isinstance(value, float) else operator.index(value) for value in values]
    return tuple(numbers)


def make_tensor(x: Sequence[int], dtype: torch.dtype, device: torch.device | str | int) -> Tensor:
    """`torch.tensor`, without its wait for a GPU."""
    return torch.tensor(x, dtype=dtype, device="cpu").to(device, non_blocking=True)


def make_divisible(x: int, divisor: int) -> int:
    """Round up to a multiple of `divisor`."""
    return -(-x // divisor) * divisor
