"""The arguments that a convolution and its weight gradient share."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from .._backends import load_backend
from .._flops import holds_values

MAPS = "Tensor[] parts, bool mirrored, Tensor[] reverse_parts, bool reverse_mirrored, str backend"


class Maps(NamedTuple):
    """A kernel map and its reverse, in the order of `MAPS`."""

    parts: Sequence[Tensor]
    mirrored: bool
    reverse_parts: Sequence[Tensor]
    reverse_mirrored: bool
    backend: str

    def reversed(self) -> tuple[Sequence[Tensor], bool, Sequence[Tensor], bool, str]:
        if self.parts and not self.reverse_parts:
            raise RuntimeError("this convolution has no reverse map: it was built, or traced, with gradients off")
        return self.reverse_parts, self.reverse_mirrored, self.parts, self.mirrored, self.backend


def count_pairs(features: Tensor, volume: int, parts: Sequence[Tensor], backend: str) -> int:
    """How many pairs of an input and an output row the map joins."""
    if not parts:
        return features.shape[0]
    return load_backend(backend).count_pairs(parts) if holds_values(parts[0]) else parts[0].shape[0] * volume
