"""Batch normalisation over the rows of every process."""

from typing import Any

import torch
from torch import Tensor, distributed, nn

from .batch_norm import BatchNorm, run_batch_norm


def _summed(values: Tensor, group: Any) -> Tensor:
    distributed.all_reduce(values, group=group)
    return values


def _moments(features: Tensor, group: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The float64 row count, mean and biased variance over all processes, in one exchange."""
    rows, channels = features.shape
    totals = features.new_zeros(3, channels, dtype=torch.float64)
    if rows:
        variance, mean = (part.double() for part in torch.var_mean(features, 0, correction=0))
        totals = rows * torch.stack([torch.ones_like(mean), mean, variance + mean.square()])
    count, total, squares = _summed(totals, group)
    mean = total / count.clamp(min=1)
    return count, mean, (squares / count.clamp(min=1) - mean.square()).clamp(min=0)


class _Standardise(torch.autograd.Function):
    """``(features - mean) * scale``, with the gradient that flows through the shared moments."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, count: Tensor, mean: Tensor, scale: Tensor, group: Any) -> Tensor:
        out = (features - mean).mul_(scale)
        ctx.save_for_backward(out, count, scale)
        ctx.group = group
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        out, count, scale = ctx.saved_tensors
        sums = torch.stack([gradient.sum(0), (gradient * out).sum(0)])
        shift, stretch = _summed(sums, ctx.group) / count
        return (gradient - shift).addcmul_(out, stretch, value=-1).mul_(scale), None, None, None, None


class SharedBatchNorm1d(nn.BatchNorm1d):
    """Stands in for `torch.nn.SyncBatchNorm`, which refuses CPU tensors."""

    process_group: Any = None

    def _is_shared(self) -> bool:
        running = self.training and distributed.is_available() and distributed.is_initialized()
        return running and distributed.get_world_size(self.process_group) > 1

    def _track(self, count: Tensor, mean: Tensor, variance: Tensor) -> None:
        if self.num_batches_tracked is None or self.running_mean is None or self.running_var is None:
            return
        self.num_batches_tracked.add_(1)
        momentum = 1 / self.num_batches_tracked.double() if self.momentum is None else self.momentum
        share = (count > 1) * torch.ones_like(count) * momentum  # Fewer than two rows say nothing of the variance.
        for running, value in (
            (self.running_mean, mean),
            (self.running_var, variance * count / (count - 1).clamp(min=1)),
        ):
            running.copy_(running.double().lerp(value, share))

    def forward(self, input: Tensor) -> Tensor:
        if not self._is_shared():
            return run_batch_norm(self, input) if input.dim() == 2 else super().forward(input)
        features = input.to(torch.promote_types(input.dtype, torch.float32))
        with torch.no_grad():
            count, mean, variance = _moments(features, self.process_group)
            if self.track_running_stats:
                self._track(count, mean, variance)
            shared = [part.to(features.dtype) for part in (count.clamp(min=1), mean, (variance + self.eps).rsqrt())]
        out = _Standardise.apply(features, *shared, self.process_group)
        # A copy either way, since the derivative needs `out` and the next layer may work in place.
        return (torch.addcmul(self.bias, out, self.weight) if self.affine else out.clone()).to(input.dtype)


class SyncBatchNorm(BatchNorm):
    """`BatchNorm` whose training moments cover the rows of every process of `process_group`, by default all.

    It runs on CPU and CUDA, with any backend of `torch.distributed`. Processes may have unequal numbers of rows, or
    none, but all must call it. Its `state_dict` is that of `BatchNorm`.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
    ) -> None:
        nn.Module.__init__(self)
        self.bn = SharedBatchNorm1d(num_features, eps, momentum, affine, track_running_stats)
        self.bn.process_group = process_group

    @classmethod
    def convert_sync_batchnorm(cls, module: nn.Module, process_group: Any = None) -> nn.Module:
        """Replace each `BatchNorm` in a model by a `SyncBatchNorm` that shares its parameters, and return the model."""
        if not isinstance(module, BatchNorm):
            for name, child in module.named_children():
                module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
            return module
        old = module.bn
        new = cls(old.num_features, old.eps, old.momentum, old.affine, old.track_running_stats, process_group)
        for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
            setattr(new.bn, name, getattr(old, name))
        new.training, new.bn.training = module.training, old.training
        return new
