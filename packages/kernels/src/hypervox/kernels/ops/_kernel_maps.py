"""The arguments that a convolution and its weight gradient share."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

MAPS = "Tensor[] parts, bool mirrored, Tensor[] reverse_parts, bool reverse_mirrored, str backend"


class Maps(NamedTuple):
    """A kernel map and its reverse, in the order of `MAPS`."""

    parts: Sequence[Tensor]
    mirrored: bool
    reverse_parts: Sequence[Tensor]
    reverse_mirrored: bool
    backend: str

    def reversed(self) -> "Maps":
        if self.parts and not self.reverse_parts:
            raise RuntimeError("this convolution has no reverse map: it was built, or traced, with gradients off")
        return Maps(self.reverse_parts, self.reverse_mirrored, self.parts, self.mirrored, self.backend)
