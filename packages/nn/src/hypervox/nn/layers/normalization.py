"""Normalisation within each sample, or each row."""

import torch
from torch import Tensor, nn

from hypervox import kernels

from .. import topology
from ..tensors.base import Self, TensorBase, require_kind
from ..topology.rows import as_float, take_rows
from .module import SparseModule


def instance_norm(
    input: Self,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-8,
    groups: int | None = None,
) -> Self:
    """``(x - mean) / sqrt(variance + eps) * weight + bias``, with the biased moments of each sample's rows.

    Each channel has its own moments, or each of `groups` runs of channels.
    """
    require_kind(input, TensorBase, "a norm")
    given = as_float(input.F, torch.get_default_dtype() if weight is None else weight.dtype)
    channels = given.shape[1]
    if weight is not None and weight.shape[-1] != channels:
        raise ValueError(f"the features have {channels} channels, but the norm takes {weight.shape[-1]}")
    if groups is not None and (groups < 1 or channels % groups):
        raise ValueError(f"{channels} channels do not divide into {groups} groups")
    samples = topology.samples(input.sites)
    owners = samples.parents_of(input.sites)
    segments = samples.children_in(input.sites)

    def average(values: Tensor) -> Tensor:
        means = kernels.gather_reduce(values, *segments, "mean")
        if groups is None:
            return means
        return means.unflatten(1, (groups, channels // groups)).mean(2).repeat_interleave(channels // groups, 1)

    features = given.to(torch.promote_types(given.dtype, torch.float32))
    centred = kernels.add(features, take_rows(-average(features), owners))
    scale = (average(centred.square()) + eps).rsqrt()
    out = centred * take_rows(scale if weight is None else scale * weight, owners)
    return input.with_features((out if bias is None else out + bias).to(given.dtype))


class _SampleNorm(SparseModule):
    _EPS: float

    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.num_features = num_features
        self.eps = self._EPS
        self.weight = nn.Parameter(torch.ones(1, num_features))
        self.bias = nn.Parameter(torch.zeros(1, num_features))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the weight to 1 and the bias to 0."""
        nn.init.ones_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, input: Self) -> Self:
        return instance_norm(input, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return str(self.num_features)


class InstanceNorm(_SampleNorm):
    """Normalises each channel over the rows of each sample, with `eps` 1e-8. `weight` and `bias` are `(1, C)`."""

    _EPS = 1e-8


class StableInstanceNorm(_SampleNorm):
    """`InstanceNorm` with `eps` 1e-6."""

    _EPS = 1e-6


class GroupNorm(SparseModule):
    """Normalises each group of channels over the rows of each sample. `weight` and `bias` are `(C,)`, as in torch."""

    def __init__(self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True) -> None:
        super().__init__()
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"{num_channels} channels do not divide into {num_groups} groups")
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.eps = eps
        self.weight = nn.Parameter(torch.ones(num_channels)) if affine else None
        self.bias = nn.Parameter(torch.zeros(num_channels)) if affine else None

    def forward(self, input: Self) -> Self:
        return instance_norm(input, self.weight, self.bias, self.eps, self.num_groups)

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}, eps={self.eps}"


class LayerNorm(SparseModule):
    """Normalises each row over its channels. `ln` is the `torch.nn.LayerNorm` with the state."""

    def __init__(self, normalized_shape: int, eps: float = 1e-5, elementwise_affine: bool = True) -> None:
        super().__init__()
        self.ln = nn.LayerNorm(normalized_shape, eps, elementwise_affine)

    def forward(self, input: Self) -> Self:
        require_kind(input, TensorBase, "a norm")
        dtype = torch.get_default_dtype() if self.ln.weight is None else self.ln.weight.dtype
        return input.with_features(self.ln(as_float(input.F, dtype)))
