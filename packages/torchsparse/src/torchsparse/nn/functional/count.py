"""Points per voxel."""

import torch
from torch import Tensor

__all__ = ["spcount"]


def spcount(coords: Tensor, num: int) -> Tensor:
    """How often each of 0 to ``num - 1`` occurs in `coords`, as int32. Negative entries are skipped."""
    slots = coords.reshape(-1).long().clamp(min=-1) + 1
    counts = torch.zeros(num + 1, dtype=torch.int32, device=coords.device)
    return counts.scatter_add(0, slots, torch.ones_like(slots, dtype=torch.int32))[1:]
