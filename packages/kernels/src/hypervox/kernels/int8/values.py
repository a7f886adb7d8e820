"""Features that are bytes, or that can still become bytes with no floats in between. All of these are immutable."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from torch import Tensor

from .._values import Ending, KernelMap
from ..cpu.rows import concatenate
from ..ops import int8_convolution, recode
from .coding import Coding


class Bytes(NamedTuple):
    codes: Tensor
    coding: Coding

    @staticmethod
    def of(features: Tensor, coding: Coding) -> "Bytes":
        return Bytes(recode.operator(features.float(), None, coding.encoding), coding)

    def floats(self) -> Tensor:
        return recode.operator(self.codes, self.coding.decoding, None)

    def coded(self, coding: Coding) -> "Bytes":
        if self.coding.equals(coding):
            return self
        return Bytes(recode.operator(self.codes, self.coding.decoding, coding.encoding), coding)


class Scaling(NamedTuple):
    """``sums * scale + offset``, and a coding that holds the results."""

    scale: Tensor
    offset: Tensor
    coding: Coding


class Sums(NamedTuple):
    """A convolution that has yet to run, with all that its last pass will do."""

    inputs: Tensor
    packed: list[Tensor]
    map: KernelMap
    scaling: Scaling
    normed: Callable[..., Scaling] | None  # The scaling after a batch norm, while one can still be folded in.
    on_coded: Callable[[], None]
    residual: Bytes | None = None
    relu: bool = False

    def _run(self, encoding: Tensor | None) -> Tensor:
        added, decoding = (self.residual.codes, self.residual.coding.decoding) if self.residual else (None, None)
        ending = Ending(self.scaling.scale, self.scaling.offset, added, decoding, self.relu, encoding)
        backend, parts, mirrored = self.map
        return int8_convolution.operator(self.inputs, self.packed, *ending, parts, mirrored, backend)

    def floats(self) -> Tensor:
        return self._run(None)

    def coded(self, coding: Coding) -> Bytes:
        self.on_coded()
        return Bytes(self._run(coding.encoding), coding)

    @property
    def can_add(self) -> bool:
        return self.residual is None and not self.relu


class Joined(NamedTuple):
    """The channels of several values, side by side."""

    parts: tuple["Value", ...]
    widths: tuple[int, ...]

    def floats(self) -> Tensor:
        return concatenate([part.floats() for part in self.parts])

    def coded(self, coding: Coding) -> Bytes:
        codes, start = [], 0
        for part, width in zip(self.parts, self.widths, strict=True):
            codes.append(part.coded(coding.part(start, start + width)).codes)
            start += width
        return Bytes(concatenate(codes), coding)


Value: TypeAlias = Bytes | Sums | Joined
