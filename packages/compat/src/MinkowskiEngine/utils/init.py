"""Initialisation of kernels."""

from typing import Any

import torch
from torch import Tensor


def kaiming_normal_(tensor: Tensor, a: float = 0, mode: Any = "fan_in", nonlinearity: Any = "leaky_relu") -> Tensor:
    """He initialisation of a `(K, in, out)` kernel, in place. A matrix counts as `(out, in)`, as in torch."""
    if tensor.dim() not in (2, 3):
        raise ValueError(f"a kernel has two or three axes, not the shape {tuple(tensor.shape)}")
    as_torch_has_it = tensor if tensor.dim() == 2 else tensor.permute(2, 1, 0)
    fan = torch.nn.init._calculate_correct_fan(as_torch_has_it, mode)
    return torch.nn.init.normal_(tensor, std=torch.nn.init.calculate_gain(nonlinearity, a) / fan**0.5)
