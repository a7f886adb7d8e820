"""Batch normalisation."""

import torch
from torch import Tensor, nn

from hypervox import kernels

from ..tensors.sparse import SparseTensor
from .stock import is_stock


def run_batch_norm(bn: nn.modules.batchnorm._BatchNorm, features: Tensor) -> Tensor:
    """What `torch.nn.BatchNorm1d.forward` does to `(N, C)` features and to its state, on our kernels.

    Unlike torch's, it can be traced for any number of rows. The module's hooks are not called.
    """
    if features.shape[1] != bn.num_features:
        raise ValueError(f"the features have {features.shape[1]} channels, but the norm takes {bn.num_features}")
    mean, variance = bn.running_mean, bn.running_var
    momentum: float | Tensor = bn.momentum or 0.0
    if bn.training and not bn.track_running_stats:
        mean = variance = None
    elif bn.training and bn.num_batches_tracked is not None:
        bn.num_batches_tracked.add_(1)
        if bn.momentum is None:
            momentum = 1 / bn.num_batches_tracked.double()
    own_moments = bn.training or mean is None
    return kernels.batch_norm(features, mean, variance, bn.weight, bn.bias, own_moments, momentum, bn.eps)


class BatchNorm(nn.Module):
    """Normalises each channel over all rows of the batch. `bn` is the `torch.nn.BatchNorm1d` with the state."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__()
        self.bn: nn.modules.batchnorm._BatchNorm = nn.BatchNorm1d(
            num_features, eps, momentum, affine, track_running_stats
        )

    def forward(self, input: SparseTensor) -> SparseTensor:
        bn, features = self.bn, input.F
        if not features.is_floating_point():
            features = features.to(torch.get_default_dtype() if bn.weight is None else bn.weight.dtype)
        if is_stock(bn, nn.BatchNorm1d):
            return input._like(run_batch_norm(bn, features))
        return input.with_features(bn(features))

    def foldable_norm(self) -> nn.Module:
        """The module that does the work, for `fuse`."""
        return self.bn
