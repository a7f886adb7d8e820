"""Batch normalisation."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributed, nn

from hypervox import kernels

from ..tensors.sparse import SparseTensor
from .relu import ReLU
from .stock import behaves_as, has_global_hooks, is_stock, member


class SharedBatchNorm1d(nn.BatchNorm1d):
    """Stands in for `torch.nn.SyncBatchNorm`, which refuses CPU tensors."""

    process_group: Any = None

    def total(self) -> Callable[[Tensor], object] | None:
        """What sums a tensor over the processes, if there are others to train with."""
        running = self.training and distributed.is_available() and distributed.is_initialized()
        if running and distributed.get_world_size(self.process_group) > 1:
            return functools.partial(distributed.all_reduce, group=self.process_group)
        return None

    def forward(self, input: Tensor) -> Tensor:
        return run_batch_norm(self, input) if input.dim() == 2 or self.total() else super().forward(input)


def run_batch_norm(
    bn: nn.modules.batchnorm._BatchNorm, features: Tensor, residual: Tensor | None = None, relu: bool = False
) -> Tensor:
    """What `torch.nn.BatchNorm1d.forward` does to `(N, C)` features and its state, then ``+ residual`` and a ReLU.

    Unlike torch's, it runs on our kernels and can be traced for any number of rows. The module's hooks are not called.
    """
    if features.shape[1] != bn.num_features:
        raise ValueError(f"the features have {features.shape[1]} channels, but the norm takes {bn.num_features}")
    mean, variance = member(bn, "running_mean"), member(bn, "running_var")
    momentum: float | Tensor = bn.momentum or 0.0
    if bn.training and not bn.track_running_stats:
        mean = variance = None
    elif bn.training and (batches := member(bn, "num_batches_tracked")) is not None:
        batches.add_(1)
        if bn.momentum is None:
            momentum = 1 / batches.double()
    own_moments = bn.training or mean is None
    total = bn.total() if isinstance(bn, SharedBatchNorm1d) else None
    state = (mean, variance, member(bn, "weight"), member(bn, "bias"))
    return kernels.batch_norm(
        features, *state, own_moments, momentum, bn.eps, residual=residual, relu=relu, total=total
    )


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
        bn, features = member(self, "bn"), input.F
        if not features.is_floating_point():
            features = features.to(torch.get_default_dtype() if bn.weight is None else bn.weight.dtype)
        if is_stock(bn, nn.BatchNorm1d):
            return input.with_features(run_batch_norm(bn, features))
        return input.with_features(bn(features))

    def foldable_norm(self) -> nn.Module:
        """The module that does the work, for `fuse`."""
        return self.bn


def normalise_and_rectify(norm: Any, relu: Any, x: SparseTensor, residual: SparseTensor | None = None) -> SparseTensor:
    """``relu(norm(x) + residual)``, as one operator if the layers are plain and no hook expects them to be called."""
    if (
        not torch.compiler.is_compiling()
        and not has_global_hooks()
        and behaves_as(norm, BatchNorm)
        and (is_stock(norm.bn, nn.BatchNorm1d) or is_stock(norm.bn, SharedBatchNorm1d))
        and behaves_as(relu, ReLU)
        and relu.foldable_relu()
        and x.F.is_floating_point()
        and (residual is None or residual.sites is x.sites)
    ):
        return x.with_features(run_batch_norm(norm.bn, x.F, None if residual is None else residual.F, relu=True))
    return relu(norm(x) if residual is None else norm(x) + residual)
