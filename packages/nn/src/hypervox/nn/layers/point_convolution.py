"""Convolution at continuous positions."""

import torch
from torch import nn

from hypervox import kernels

from ..tensors.base import require_kind
from ..tensors.field import TensorField
from ..topology import neighbours
from ..topology.rows import as_float
from .module import SparseModule

_HIDDEN = 16


class PointConvolution(SparseModule):
    """``out(p) = linear(mean(outer(basis((q - p) / radius), x(q)) for q near p))``, on a `TensorField`.

    The points near `p` are those of `topology.neighbours`: within `radius`, or the `k` nearest, or both. With none the
    mean is 0, and with no radius offsets count in cells. `basis` is a small network that gives `basis_size` weights for
    an offset, as in PointConv (Wu and others, 2019). No pair's features are stored, and gradients reach the positions.

    >>> field = TensorField(torch.ones(3, 2), torch.tensor([[0, 0.0, 0.1], [0, 0.5, 0.2], [0, 7.0, 7.0]]))
    >>> PointConvolution(2, 8, radius=1.5, dimension=2)(field).F.shape
    torch.Size([3, 8])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        radius: float | None = None,
        k: int | None = None,
        *,
        dimension: int,
        basis_size: int = 8,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if radius is None and k is None:
            raise ValueError("a point convolution needs a radius, or k, or both")
        if radius is not None and not 0 < radius < torch.inf:
            raise ValueError(f"radius must be positive and finite, not {radius}")
        if min(in_channels, out_channels, dimension, basis_size, 1 if k is None else k) < 1:
            raise ValueError("the channels, k, dimension and basis_size must be positive")
        self.in_channels = in_channels
        self.radius = radius
        self.k = k
        self.dimension = dimension
        self.basis = nn.Sequential(nn.Linear(dimension, _HIDDEN), nn.GELU(), nn.Linear(_HIDDEN, basis_size))
        self.linear = nn.Linear(basis_size * in_channels, out_channels, bias)

    def forward(self, input: TensorField, queries: TensorField | None = None) -> TensorField:
        """Convolve at the field's own points, or at those of `queries`, whose features are not read."""
        queries = input if queries is None else queries
        for field in (input, queries):
            require_kind(field, TensorField, "a point convolution")
            if self.dimension != field.D:
                raise ValueError(f"the layer has dimension {self.dimension}, but its input has {field.D}")
        dtype = self.linear.weight.dtype
        features = as_float(input.F, dtype)
        if features.shape[1] != self.in_channels:
            raise ValueError(f"the features have {features.shape[1]} channels, but the layer takes {self.in_channels}")
        near = neighbours(input.points, queries.points, radius=self.radius, k=self.k)
        weights = self.basis((near.offsets(input.points, queries.points) / (self.radius or 1)).to(dtype))
        means = [kernels.gather_reduce(features, near.index, near.starts, "mean", weights=w) for w in weights.unbind(1)]
        return queries.with_features(self.linear(kernels.concatenate(means)))

    def extra_repr(self) -> str:
        return f"radius={self.radius}, k={self.k}"
