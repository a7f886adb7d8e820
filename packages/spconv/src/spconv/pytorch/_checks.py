"""Checks of arguments and data."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from hypervox.kernels import internals

PerAxis: TypeAlias = int | Sequence[int] | np.ndarray


def per_axis(value: PerAxis, ndim: int, name: str, least: int) -> list[int]:
    values = np.ravel(value).tolist() if np.ndim(value) else [np.asarray(value).item()] * ndim
    if len(values) != ndim or min(values) < least or any(each != int(each) for each in values):
        raise ValueError(f"{name} must be one integer of at least {least}, or {ndim} of them, not {value}")
    return [int(each) for each in values]


def require(condition: Tensor, message: str) -> None:
    """Raise at once when eager, or from the graph when traced."""
    if torch.compiler.is_compiling():
        internals.assert_async(condition, message)
    elif not condition:
        raise ValueError(message)


def require_rows(features: Tensor, rows: int) -> None:
    if features.dim() != 2:
        raise ValueError(f"features must have the shape (rows, channels), not {tuple(features.shape)}")
    if torch.compiler.is_compiling():
        internals.check(features.shape[0] == rows)
    elif features.shape[0] != rows:
        raise ValueError(f"{features.shape[0]} rows of features do not match {rows} rows of indices")
