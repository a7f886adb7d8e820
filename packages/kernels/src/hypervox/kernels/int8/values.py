"""What a deferred result can hold. Each gives floats, or bytes of any quantization. All of them are immutable."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from torch import Tensor

from .._values import Epilogue, KernelMap
from ..cpu.rows import concatenate
from ..ops import int8_convolution, recode
from .quantization import Quantization


class Bytes(NamedTuple):
    codes: Tensor
    quantization: Quantization

    def floats(self) -> Tensor:
        return recode.operator(self.codes, self.quantization.decoding, None)

    def quantized(self, wanted: Quantization) -> "Bytes":
        if self.quantization.equals(wanted):
            return self
        return Bytes(recode.operator(self.codes, self.quantization.decoding, wanted.encoding), wanted)


class Scaling(NamedTuple):
    """``sums * scale + offset``, and a quantization that covers the results."""

    scale: Tensor
    offset: Tensor
    quantization: Quantization


class Sums(NamedTuple):
    """A convolution that has yet to run, with all that its epilogue will do."""

    inputs: Tensor
    packed: list[Tensor]
    map: KernelMap
    scaling: Scaling
    normed: Callable[..., Scaling] | None  # The scaling after a batch norm, while one can still be folded in.
    residual: Bytes | None = None
    relu: bool = False

    def _run(self, encoding: Tensor | None) -> Tensor:
        residual = None if self.residual is None else self.residual.codes
        decoding = None if self.residual is None else self.residual.quantization.decoding
        epilogue = Epilogue(self.scaling.scale, self.scaling.offset, residual, decoding, self.relu, encoding)
        backend, parts, mirrored = self.map
        return int8_convolution.operator(self.inputs, self.packed, *epilogue, parts, mirrored, backend)

    def floats(self) -> Tensor:
        return self._run(None)

    def quantized(self, wanted: Quantization) -> Bytes:
        return Bytes(self._run(wanted.encoding), wanted)

    @property
    def can_add(self) -> bool:
        return self.residual is None and not self.relu


class Joined(NamedTuple):
    """The channels of several values, side by side."""

    parts: tuple["Value", ...]
    widths: tuple[int, ...]

    def floats(self) -> Tensor:
        return concatenate([part.floats() for part in self.parts])

    def quantized(self, wanted: Quantization) -> Bytes:
        codes = []
        start = 0
        for part, width in zip(self.parts, self.widths, strict=True):
            codes.append(part.quantized(wanted.part(start, start + width)).codes)
            start += width
        return Bytes(concatenate(codes), wanted)


Value: TypeAlias = Bytes | Sums | Joined
