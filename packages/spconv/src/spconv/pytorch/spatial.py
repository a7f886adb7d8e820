"""Layers that change only which rows there are."""

from .core import SparseConvTensor, placement_of
from .modules import SparseModule

__all__ = ["RemoveDuplicate"]


class RemoveDuplicate(SparseModule):
    """Keeps the first row of each cell, and no saved keys."""

    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        return x.select_by_index(placement_of(x).first_rows())
