"""What a back end provides. The functions of `reference` define the results."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from ._values import Ending, Norm


class Backend(Protocol):
    """A subpackage with these functions."""

    # The registered operators call these below autograd, with tensors that hold data.

    def sort_order(self, cells: Tensor) -> Tensor: ...

    def unique(self, cells: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]: ...

    def stride(self, cells: Tensor, step: Sequence[int]) -> tuple[Tensor, Tensor]: ...

    def generate(
        self,
        cells: Tensor,
        offsets: Sequence[int],
        scale: Sequence[int],
        step: Sequence[int],
        box: Tensor | None = None,
    ) -> Tensor: ...

    def neighbour_table(
        self,
        source: Tensor,
        source_order: Tensor,
        target: Tensor,
        target_order: Tensor,
        offsets: Sequence[int],
        scale: Sequence[int],
    ) -> Tensor: ...

    def kernel_map(
        self,
        source: Tensor,
        source_order: Tensor,
        target: Tensor,
        target_order: Tensor,
        offsets: Sequence[int],
        scale: Sequence[int],
        training: bool,
    ) -> list[Tensor]: ...

    def convolution(
        self,
        features: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        residual: Tensor | None,
        relu: bool,
        parts: Sequence[Tensor],
        mirrored: bool,
    ) -> Tensor: ...

    def weight_gradient(
        self, features: Tensor, gradient: Tensor, volume: int, parts: Sequence[Tensor], mirrored: bool
    ) -> Tensor: ...

    def gather_sum(
        self,
        features: Tensor,
        index: Tensor,
        starts: Tensor | None,
        entries: Tensor | None,
        weights: Tensor | None,
        chosen: Tensor | None,
        mean: bool,
    ) -> Tensor: ...

    def gather_max(
        self, features: Tensor, index: Tensor, starts: Tensor | None, track: bool
    ) -> tuple[Tensor, Tensor]: ...

    def gather_products(
        self, features: Tensor, gradient: Tensor, index: Tensor, starts: Tensor | None, per_channel: bool
    ) -> Tensor: ...

    def reverse_links(self, index: Tensor, starts: Tensor | None, rows: int) -> tuple[Tensor, Tensor, Tensor]: ...

    def recode(self, values: Tensor, decoding: Tensor | None, encoding: Tensor | None) -> Tensor: ...

    def int8_convolution(
        self, codes: Tensor, packed: Sequence[Tensor], ending: Ending, parts: Sequence[Tensor], mirrored: bool, /
    ) -> Tensor: ...

    # Only the back end knows the layout of its kernel maps and packed weights.

    def pack_int8(self, weight: Tensor, zero: Tensor) -> list[Tensor]: ...

    def fake_kernel_map(self, target: Tensor, volume: int, training: bool) -> list[Tensor]: ...

    def count_pairs(self, parts: Sequence[Tensor]) -> int: ...

    # This is no registered operator. It stands in for torch's own outside traces, and brings its own derivative.

    def batch_norm(self, features: Tensor, norm: Norm, residual: Tensor | None, relu: bool) -> Tensor: ...
