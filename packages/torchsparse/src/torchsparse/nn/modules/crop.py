"""Cropping."""

from collections.abc import Sequence

from torch import nn

from ...tensor import SparseTensor
from ..functional import spcrop

__all__ = ["SparseCrop"]


class SparseCrop(nn.Module):
    """Keeps the rows with ``coords_min <= (x, y, z) < coords_max``."""

    def __init__(self, coords_min: Sequence[int] | None = None, coords_max: Sequence[int] | None = None) -> None:
        super().__init__()
        self.coords_min = coords_min
        self.coords_max = coords_max

    def forward(self, input: SparseTensor) -> SparseTensor:
        return spcrop(input, self.coords_min, self.coords_max)
