"""The values that operators and back ends pass between them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

Parts = Sequence[Tensor]  # The tensors of a `KernelMap`.
RowLists = tuple[Tensor, Tensor | None, Tensor | None]  # The `index`, `starts` and `entries` of `reference.gather_sum`.


class CellSet(NamedTuple):
    """Coordinates in the order of their features' rows, and the int32 permutation that sorts them."""

    cells: Tensor
    order: Tensor


class KernelMap(NamedTuple):
    """The neighbours that a convolution reads, in the layout of one back end.

    The first part has one row per output row; with no parts, each row reads itself alone. A mirrored map takes the
    kernel's weights in reverse order.
    """

    backend: str
    parts: Parts
    mirrored: bool = False

    def mirror(self) -> "KernelMap":
        """The reverse of a submanifold map whose offsets, read backwards, are their own negatives."""
        return KernelMap(self.backend, self.parts, not self.mirrored)


class Norm(NamedTuple):
    """The state and settings of a batch norm, as in `batch_norm`."""

    mean: Tensor | None
    variance: Tensor | None
    weight: Tensor | None
    bias: Tensor | None
    training: bool
    momentum: float | Tensor
    eps: float
    total: Callable[[Tensor], object] | None


class Epilogue(NamedTuple):
    """What becomes of an int8 convolution's sums. `decoding` and `encoding` are `(2, out)`, as in `recode`."""

    scale: Tensor
    offset: Tensor
    residual: Tensor | None
    decoding: Tensor | None
    relu: bool
    encoding: Tensor | None


class Weights(Protocol):
    """What `convolution` takes in place of a `(K, in, out)` tensor, such as `Int8Weights`."""

    def convolve(
        self, features: Tensor, forward: KernelMap, bias: Tensor | None, residual: Tensor | None, relu: bool
    ) -> Tensor:
        """The result of `convolution`."""


class Attention(NamedTuple):
    """The arguments of one call of attention. `reference/attention.py` has the contract."""

    query: Tensor
    key: Tensor
    value: Tensor
    starts: Tensor
    ends: Tensor
    query_order: Tensor | None
    key_order: Tensor | None
    seed: Tensor | None
    scale: float
    dropout: float
