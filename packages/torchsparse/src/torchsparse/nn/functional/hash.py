"""Hashes of cells."""

import torch
from torch import Tensor

__all__ = ["sphash"]

_FNV_BASIS = 14695981039346656037 - 2**64
_FNV_PRIME = 1099511628211


def sphash(coords: Tensor, offsets: Tensor | None = None) -> Tensor:
    """The original's 60-bit hash of each of `(N, 4)` integer rows, as int64. Programs sort by these numbers.

    With `(K, 3)` offsets, which are added to the first three columns, the result is `(K, N)`.
    """
    for name, values, width in (("coords", coords, 4), ("offsets", offsets, 3)):
        if values is not None and (values.dim() != 2 or values.shape[1] != width or values.is_floating_point()):
            raise ValueError(f"{name} must be integers in {width} columns, not {values.dtype} {tuple(values.shape)}")
    columns = list(coords.T.to(torch.int64, memory_format=torch.contiguous_format))
    if offsets is not None:
        columns[:3] = [columns[axis] + offsets[:, axis, None] for axis in range(3)]
    state = ((columns[0] & 0xFFFFFFFF) ^ _FNV_BASIS) * _FNV_PRIME
    for column in columns[1:]:
        state = state.bitwise_xor_(column & 0xFFFFFFFF).mul_(_FNV_PRIME)
    return ((state >> 60) & 15) ^ (state & (2**60 - 1))
