"""Normalisation."""

from typing import Any

from torch import nn

from hypervox.nn import TensorField
from hypervox.nn.functional import instance_norm, run_batch_norm

from ..._generation import sample_first
from ...tensor import with_feats
from ..utils import fapply

__all__ = ["BatchNorm", "GroupNorm", "InstanceNorm"]


class BatchNorm(nn.BatchNorm1d):
    """`torch.nn.BatchNorm1d` over all rows of the batch."""

    def forward(self, input: Any) -> Any:
        if input.feats.dim() != 2:
            return fapply(input, super().forward)
        return with_feats(input, run_batch_norm(self, input.feats))

    def foldable_norm(self) -> nn.BatchNorm1d:
        """The layer itself, for `hypervox.nn.fuse`."""
        return self


class GroupNorm(nn.GroupNorm):
    """`torch.nn.GroupNorm` over the rows of each sample."""

    def forward(self, input: Any) -> Any:
        samples = nn.functional.pad(sample_first(input.coords)[:, :1].int(), (0, 1))
        field = instance_norm(TensorField(input.feats, samples), self.weight, self.bias, self.eps, self.num_groups)
        return with_feats(input, field.F)


class InstanceNorm(nn.InstanceNorm1d):
    """As in the original, this normalises each row over its channels, not each sample over its rows."""

    def forward(self, input: Any) -> Any:
        if self.track_running_stats:
            raise ValueError("InstanceNorm normalises each row by itself, so it has no running statistics to track")
        return fapply(input, nn.functional.layer_norm, input.feats.shape[1:], self.weight, self.bias, self.eps)
