"""Attention in which each cell sees its whole sample, or its sample's dense tokens."""

import torch
from torch import Tensor, nn

from hypervox import kernels

from .._checks import require
from ..tensors.base import require_kind
from ..tensors.sparse import SparseTensor
from ..topology import whole_samples
from ..topology.rows import as_float
from .attention import SelfAttention, check_heads
from .module import SparseModule


class GlobalAttention(SelfAttention):
    """Multi-head self-attention among all the cells of each sample.

    It knows nothing of positions, so add an embedding of them first. Its time grows with the square of a sample's
    cells, but its memory only in proportion.

    >>> x = SparseTensor(torch.ones(3, 8), torch.tensor([[0, 0, 0], [0, 1, 3], [1, 9, 9]]))
    >>> GlobalAttention(8, heads=2)(x).F.shape
    torch.Size([3, 8])
    """

    def __init__(self, channels: int, heads: int, *, bias: bool = True, dropout: float = 0.0) -> None:
        super().__init__(channels, heads, bias, dropout)

    def forward(self, input: SparseTensor) -> SparseTensor:
        parts = self._projected(input)
        return self._attended(input, whole_samples(input.cells), *parts)

    def extra_repr(self) -> str:
        return f"{self.channels}, heads={self.heads}"


class CrossAttention(SparseModule):
    """Multi-head attention from each cell to the dense tokens of its sample, such as an image's or a prompt's.

    >>> x = SparseTensor(torch.ones(3, 8), torch.tensor([[0, 0, 0], [0, 1, 3], [1, 9, 9]]))
    >>> CrossAttention(8, heads=2, context_channels=5)(x, torch.ones(2, 7, 5)).F.shape
    torch.Size([3, 8])
    """

    def __init__(
        self, channels: int, heads: int, context_channels: int | None = None, *, bias: bool = True, dropout: float = 0.0
    ) -> None:
        super().__init__()
        check_heads(channels, heads, dropout)
        self.heads = heads
        self.dropout = dropout
        self.q = nn.Linear(channels, channels, bias)
        self.kv = nn.Linear(channels if context_channels is None else context_channels, 2 * channels, bias)
        self.out = nn.Linear(channels, channels)

    def _check(self, input: SparseTensor, context: Tensor, lengths: Tensor | None) -> None:
        require_kind(input, SparseTensor, "attention")
        if input.F.shape[1] != self.q.in_features:
            raise ValueError(f"the features have {input.F.shape[1]} channels, but the layer takes {self.q.in_features}")
        if context.dim() != 3 or context.shape[2] != self.kv.in_features:
            wanted = f"(samples, tokens, {self.kv.in_features})"
            raise ValueError(f"the context must have the shape {wanted}, not {tuple(context.shape)}")
        if lengths is not None:
            if lengths.shape != context.shape[:1] or lengths.is_floating_point():
                raise ValueError("lengths must hold one integer for each sample of the context")
            require(((lengths >= 0) & (lengths <= context.shape[1])).all(), "a length lies outside the context")

        def check_samples() -> None:
            samples = input.cells.coordinates[:, 0]
            require(((samples >= 0) & (samples < context.shape[0])).all(), "a batch index has no row in the context")

        if torch.compiler.is_compiling():
            check_samples()
        else:  # The check waits for a GPU, so a stack of these layers makes it once.
            input.cells.cached(("samples below", context.shape[0]), check_samples)

    def forward(self, input: SparseTensor, context: Tensor, lengths: Tensor | None = None) -> SparseTensor:
        """Attend to a `(B, L, context_channels)` context, in which row `b` is for batch index `b`.

        With `(B,)` `lengths`, only that many leading tokens of each sample count.
        """
        self._check(input, context, lengths)
        query = self.q(as_float(input.F, self.q.weight.dtype)).unflatten(1, (self.heads, -1))
        key, value = self.kv(context.flatten(0, 1)).unflatten(1, (2, self.heads, -1)).unbind(1)
        order = input.cells.cell_set.order  # By sample, so that neighbouring queries read the same keys.
        samples = input.cells.coordinates[:, 0].index_select(0, order)
        starts = samples * context.shape[1]
        ends = starts + (context.shape[1] if lengths is None else lengths.to(starts).index_select(0, samples))
        dropout = self.dropout if self.training else 0.0
        out = kernels.attention(query, key, value, starts, ends, query_order=order, dropout=dropout)
        return input.with_features(self.out(out.flatten(1)))

    def extra_repr(self) -> str:
        return f"heads={self.heads}"
