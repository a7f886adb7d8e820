"""Checks of arguments and data."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

PerAxis: TypeAlias = int | Sequence[int] | np.ndarray


def per_axis(value: Any, ndim: int, name: str, least: int) -> list[int]:
    values = [operator.index(each) for each in value] if np.ndim(value) else [operator.index(value)] * ndim
    if len(values) != ndim or min(values) < least:
        raise ValueError(f"{name} must be one integer of at least {least}, or {ndim} of them, not {value}")
    return values


def require(condition: Tensor, message: str) -> None:
    """Raise at once when eager, or from the graph when traced."""
    if torch.compiler.is_compiling():
        torch._assert_async(condition, message)
    elif not condition:
        raise ValueError(message)


def require_rows(features: Tensor, rows: int) -> None:
    if features.dim() != 2:
        raise ValueError(f"features must have the shape (rows, channels), not {tuple(features.shape)}")
    if torch.compiler.is_compiling():
        torch._check(features.shape[0] == rows)
    elif features.shape[0] != rows:
        raise ValueError(f"{features.shape[0]} rows of features do not match {rows} rows of indices")
