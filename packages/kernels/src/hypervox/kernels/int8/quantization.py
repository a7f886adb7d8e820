"""How bytes stand for floats, channel by channel."""

import functools

import torch
from torch import Tensor


class Quantization:
    """``value = (code - zero_point) * scale``, with a scale and a zero point for each channel.

    `encoding` and `decoding` are the same rule as the operators take it: `(2, C)`, a factor and then an addend.
    """

    def __init__(self, scale: Tensor, zero_point: Tensor) -> None:
        self.scale = scale
        self.zero_point = zero_point
        self.encoding = torch.stack([1 / scale, zero_point])
        self.decoding = torch.stack([scale, -zero_point * scale])
        self._parts: dict[tuple[int, int], Quantization] = {}

    @classmethod
    def of_range(cls, extremes: Tensor) -> "Quantization":
        """The one that covers 0 and the `(2, C)` extremes. This rule is part of the stored format of `Int8Weights`."""
        low = extremes.amin(0).clamp(max=0)
        width = extremes.amax(0).clamp(min=0) - low
        is_live = width > 1e-30
        # A channel that was always 0 gets the usual width, in case it wakes.
        usual = torch.where(is_live.any(), width.sum() / is_live.sum(), 1.0)
        scale = torch.where(is_live, width, usual) / 255
        return cls(scale, (-low / scale).round().clamp(0, 255))

    def within(self, bounds: Tensor) -> Tensor:
        """The part of the `(2, C)` bounds in which a value is only rounded, and not clipped."""
        return bounds.clamp((-0.5 - self.zero_point) * self.scale, (255.5 - self.zero_point) * self.scale)

    def part(self, start: int, stop: int) -> "Quantization":
        """That of a run of channels."""
        if (start, stop) not in self._parts:
            self._parts[start, stop] = Quantization(self.scale[start:stop], self.zero_point[start:stop])
        return self._parts[start, stop]

    @functools.cached_property
    def as_lists(self) -> list[list[float]]:
        """The encoding on the host, so that a comparison waits for a device only once."""
        return self.encoding.tolist()

    def equals(self, other: "Quantization") -> bool:
        return self is other or self.as_lists == other.as_lists
