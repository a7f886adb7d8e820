"""Selecting rows of features through maps in which -1 marks an absent row."""

import torch
from torch import Tensor

from hypervox import kernels


def take_rows(features: Tensor, rows: Tensor) -> Tensor:
    """``features[rows]`` for int32 rows, with zeros at -1, and a gradient that is added up in a fixed order."""
    if features.is_floating_point():
        return kernels.gather_reduce(features, rows[:, None])
    return torch.cat([features.new_zeros(1, features.shape[1]), features]).index_select(0, rows + 1)


def first_rows(index: Tensor, starts: Tensor) -> Tensor:
    """The first row of each segment, or -1."""
    return torch.where(starts[1:] > starts[:-1], torch.nn.functional.pad(index, (0, 1))[starts[:-1]], -1)


def pairs(rows: Tensor) -> Tensor:
    """The int64 `(2, P)` values of `rows` that are not -1, over their positions."""
    positions = (rows >= 0).nonzero()[:, 0]
    return torch.stack([rows[positions].long(), positions])


def as_float(features: Tensor, dtype: torch.dtype) -> Tensor:
    """Floats as they are; booleans and integers in `dtype`."""
    return features if features.is_floating_point() else features.to(dtype)
