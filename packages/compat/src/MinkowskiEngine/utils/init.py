"""Initialisation of kernels."""

from typing import Any

import torch
from torch import Tensor


def kaiming_normal_(tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: Any = "leaky_relu") -> Tensor:
    """He initialisation of a `(K, in, out)` kernel, in place. A matrix counts as `(out, in)`, as in torch."""
    if tensor.dim() not in (2, 3):
        raise ValueError(f"a kernel has two or three axes, not the shape {tuple(tensor.shape)}")
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    volume, inputs, outputs = tensor.shape if tensor.dim() == 3 else (1, *tensor.T.shape)
    fan = volume * (inputs if mode.lower() == "fan_in" else outputs)
    return torch.nn.init.normal_(tensor, std=torch.nn.init.calculate_gain(nonlinearity, a) / fan**0.5)
