"""ReLU, which a back end may do faster than torch, or in less memory."""

import torch
from torch import Tensor

from .._backends import backend_for, load_backend
from .._registry import is_traced


def relu(features: Tensor, inplace: bool = False) -> Tensor:
    """`torch.nn.functional.relu`."""
    if is_traced(features):
        return torch.nn.functional.relu(features, inplace)
    return load_backend(backend_for(features.device)).relu(features, inplace)
