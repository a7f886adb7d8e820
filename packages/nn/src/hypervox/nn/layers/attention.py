"""Self-attention within windows, and within patches along a curve."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .._arguments import PerAxis, per_axis
from ..tensors.base import require_kind
from ..tensors.sparse import SparseTensor
from ..topology import Groups, patches, windows
from ..topology.curves import Curve
from ..topology.groups import window_places
from ..topology.rows import as_float, take_rows
from .module import SparseModule


def check_heads(channels: int, heads: int, dropout: float) -> None:
    if min(channels, heads) < 1 or channels % heads:
        raise ValueError(f"{channels} channels do not divide into {heads} heads")
    if not 0 <= dropout < 1:
        raise ValueError(f"dropout must be at least 0 and below 1, not {dropout}")


class SelfAttention(SparseModule):
    def __init__(self, channels: int, heads: int, bias: bool, dropout: float) -> None:
        super().__init__()
        check_heads(channels, heads, dropout)
        self.channels, self.heads, self.dropout = channels, heads, dropout
        self.qkv, self.out = nn.Linear(channels, 3 * channels, bias), nn.Linear(channels, channels)

    def _projected(self, input: SparseTensor) -> tuple[Tensor, ...]:
        require_kind(input, SparseTensor, "attention")
        if input.F.shape[1] != self.channels:
            raise ValueError(f"the features have {input.F.shape[1]} channels, but the layer takes {self.channels}")
        return self.qkv(as_float(input.F, self.qkv.weight.dtype)).chunk(3, 1)

    def _attended(self, input: SparseTensor, groups: Groups, *parts: Tensor) -> SparseTensor:
        query, key, value = (part.unflatten(1, (self.heads, self.channels // self.heads)) for part in parts)
        out = groups.attend(query, key, value, self.dropout if self.training else 0.0)
        return input.with_features(self.out(out.flatten(1)))


class WindowAttention(SelfAttention):
    """Multi-head self-attention among the cells of each window of `topology.windows`.

    A layer with a `shift` of half the window, after one with none, lets information cross the windows' walls. With
    `positions`, queries and keys gain a learned vector for the cell's place in its window, summed over the axes.

    >>> x = SparseTensor(torch.ones(3, 8), torch.tensor([[0, 0, 0], [0, 1, 3], [0, 9, 9]]))
    >>> WindowAttention(8, heads=2, window_size=4, shift=2, dimension=2)(x).F.shape
    torch.Size([3, 8])
    """

    def __init__(
        self,
        channels: int,
        heads: int,
        window_size: PerAxis,
        shift: PerAxis = 0,
        *,
        dimension: int,
        positions: bool = True,
        bias: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(channels, heads, bias, dropout)
        self.window_size = per_axis(window_size, dimension, "window_size")
        self.shift = per_axis(shift, dimension, "shift", -(2**31))
        sides = self.window_size if positions else ()
        self.positions = nn.ParameterList(0.02 * torch.randn(side, 2 * channels) for side in sides)

    def forward(self, input: SparseTensor) -> SparseTensor:
        query, key, value = self._projected(input)
        window = input.cells, self.window_size, self.shift
        if len(self.window_size) != input.D:
            raise ValueError(f"the layer has dimension {len(self.window_size)}, but its input has {input.D}")
        if len(self.positions):
            places = window_places(*window)[1].int().unbind(1)
            first, *others = (take_rows(table, place) for table, place in zip(self.positions, places, strict=True))
            for_query, for_key = sum(others, first).to(query.dtype).chunk(2, 1)
            query, key = query + for_query, key + for_key
        return self._attended(input, windows(*window), query, key, value)

    def extra_repr(self) -> str:
        return f"{self.channels}, heads={self.heads}, window_size={self.window_size}, shift={self.shift}"


class SerializedAttention(SelfAttention):
    """Multi-head self-attention among the cells of each run of `topology.patches`, as in Point Transformer V3.

    It knows nothing of positions, so put a convolution before it. `forward` may be given another `curve` and `axes`,
    or the `groups` themselves.

    >>> x = SparseTensor(torch.ones(3, 8), torch.tensor([[0, 0, 0], [0, 1, 3], [0, 9, 9]]))
    >>> SerializedAttention(8, heads=2, patch_size=2)(x).F.shape
    torch.Size([3, 8])
    """

    def __init__(
        self,
        channels: int,
        heads: int,
        patch_size: int = 1024,
        curve: Curve = "hilbert",
        axes: Sequence[int] | None = None,
        *,
        bias: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(channels, heads, bias, dropout)
        (self.patch_size,), self.curve, self.axes = per_axis(patch_size, 1, "patch_size"), curve, axes

    def forward(
        self,
        input: SparseTensor,
        curve: Curve | None = None,
        axes: Sequence[int] | None = None,
        *,
        groups: Groups | None = None,
    ) -> SparseTensor:
        parts = self._projected(input)
        if groups is None:
            groups = patches(input.cells, self.patch_size, curve or self.curve, self.axes if axes is None else axes)
        return self._attended(input, groups, *parts)

    def extra_repr(self) -> str:
        return f"{self.channels}, heads={self.heads}, patch_size={self.patch_size}, curve={self.curve!r}"
