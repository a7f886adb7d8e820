"""Torch's own modules on features."""

from torch import Tensor, nn

from hypervox import kernels

from .batch_norm import run_batch_norm
from .stock import is_stock


def run_on_rows(module: nn.Module, features: Tensor) -> Tensor:
    """``module(features)``, on our kernels if it is a `torch.nn.BatchNorm1d` or `ReLU` that no hook waits for."""
    if features.dim() == 2 and features.is_floating_point():
        if isinstance(module, nn.BatchNorm1d) and is_stock(module, nn.BatchNorm1d):
            return run_batch_norm(module, features)
        if isinstance(module, nn.ReLU) and is_stock(module, nn.ReLU):
            return kernels.relu(features, module.inplace)
    return module(features)
