"""Batch normalisation."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor, distributed, nn

from hypervox import kernels
from hypervox.kernels.internals import BatchNormBase, member, norm_state

from ..tensors.sparse import SparseTensor
from .stock import is_stock


class SharedBatchNorm1d(nn.BatchNorm1d):
    """Stands in for `torch.nn.SyncBatchNorm`, which refuses CPU tensors."""

    process_group: "distributed.ProcessGroup | None" = None

    def total(self) -> Callable[[Tensor], object] | None:
        """What sums a tensor over the processes, if there are others to train with."""
        running = self.training and distributed.is_available() and distributed.is_initialized()
        if running and distributed.get_world_size(self.process_group) > 1:
            return functools.partial(distributed.all_reduce, group=self.process_group)
        return None

    def forward(self, input: Tensor) -> Tensor:
        return run_batch_norm(self, input) if input.dim() == 2 or self.total() else super().forward(input)

    def foldable_norm(self) -> nn.BatchNorm1d:
        """Itself, since `run_batch_norm` shares its moments too."""
        return self


def run_batch_norm(bn: BatchNormBase, features: Tensor, residual: Tensor | None = None, relu: bool = False) -> Tensor:
    """What `torch.nn.BatchNorm1d.forward` does to `(N, C)` features and its state, then ``+ residual`` and a ReLU.

    Unlike torch's, it runs on our kernels and can be traced for any number of rows. The module's hooks are not called.
    """
    if features.shape[1] != bn.num_features:
        raise ValueError(f"the features have {features.shape[1]} channels, but the norm takes {bn.num_features}")
    mean, variance, weight, bias = norm_state(bn)
    momentum: float | Tensor = bn.momentum or 0.0
    if bn.training and not bn.track_running_stats:
        mean = variance = None
    elif bn.training and (batches := member(bn, "num_batches_tracked")) is not None:
        batches.add_(1)
        if bn.momentum is None:
            momentum = 1 / batches.double()
    own_moments = bn.training or mean is None
    total = bn.total() if isinstance(bn, SharedBatchNorm1d) else None
    state = (mean, variance, weight, bias)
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
        self.bn: BatchNormBase = nn.BatchNorm1d(num_features, eps, momentum, affine, track_running_stats)

    def forward(self, input: SparseTensor) -> SparseTensor:
        bn = member(self, "bn")
        features = input.F
        if not features.is_floating_point():
            features = features.to(torch.get_default_dtype() if bn.weight is None else bn.weight.dtype)
        return input.with_features(run_batch_norm(bn, features) if is_stock(bn, nn.BatchNorm1d) else bn(features))

    def foldable_norm(self) -> nn.Module:
        """The module that does the work, which can be joined to the layers beside it."""
        return member(self, "bn")
