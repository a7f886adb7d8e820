"""Small tables for the device."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor


def upload(values: ArrayLike, device: torch.device) -> Tensor:
    """CUDA copies pageable memory aside before it returns, so there the host need not wait."""
    return torch.as_tensor(values, device="cpu").to(device, non_blocking=device.type == "cuda")
