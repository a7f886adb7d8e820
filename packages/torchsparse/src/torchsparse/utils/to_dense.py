"""Sparse features as a dense array."""

from collections.abc import Sequence

from torch import Tensor

from hypervox.nn.topology import Placement

from .._generation import sample_first
from .utils import make_ntuple

__all__ = ["to_dense"]


def scattered(feats: Tensor, placement: Placement, spatial_range: Sequence[int]) -> Tensor:
    indices = placement.indices_in(spatial_range, "a cell lies outside the spatial_range")
    return feats.new_zeros(*spatial_range, *feats.shape[1:]).index_put_(indices, placement.merge(feats, "first"))


def to_dense(feats: Tensor, coords: Tensor, spatial_range: Sequence[int]) -> Tensor:
    """The features as a `(*spatial_range, C)` array, with zeros where there is no cell."""
    return scattered(feats, Placement.of(sample_first(coords)), make_ntuple(spatial_range, 4))
