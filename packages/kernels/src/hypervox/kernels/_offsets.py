"""Flat lists of offsets as arrays, and such small tables on a device."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

_MAX_REACH = 2**40


def offset_rows(offsets: Sequence[int], scale: Sequence[int]) -> NDArray[np.int64]:
    """The scaled offsets as `(K, 1 + D)` rows, with 0 for the batch."""
    if max(map(abs, offsets)) * max(map(abs, scale)) > _MAX_REACH:
        raise ValueError("an offset times its dilation and stride is beyond 2**40")
    rows = np.zeros((len(offsets) // len(scale), 1 + len(scale)), np.int64)
    rows[:, 1:] = np.reshape(offsets, (-1, len(scale))) * np.asarray(scale, np.int64)
    return rows


def is_one_block(offsets: Sequence[int], scale: Sequence[int], step: Sequence[int]) -> bool:
    """Whether the offsets take every cell to one multiple of `step` alone: the one that flooring gives."""
    if len(offsets) != len(step) * math.prod(step):
        return False
    back = -offset_rows(offsets, scale)[:, 1:]
    return bool(((back >= 0) & (back < step)).all()) and len(set(map(tuple, back.tolist()))) == len(back)


def upload(values: ArrayLike, device: torch.device) -> Tensor:
    """CUDA copies pageable memory aside before it returns, so there the host need not wait."""
    return torch.as_tensor(values, device="cpu").to(device, non_blocking=device.type == "cuda")
