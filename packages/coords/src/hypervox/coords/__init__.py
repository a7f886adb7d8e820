"""Coordinate sets, kernel shapes and neighbour maps for sparse tensors, on NumPy arrays."""

from ._neighbours import NeighbourPairs, lookup, neighbour_pairs, neighbour_table
from ._runtime import allocate, empty_cache, native_runtime
from ._sets import Strided, Unique, floor_cells, generate, sort_order, stride, unique
from ._shapes import cross_offsets, cube_offsets, hybrid_offsets

__all__ = [
    "NeighbourPairs",
    "Strided",
    "Unique",
    "allocate",
    "cross_offsets",
    "cube_offsets",
    "empty_cache",
    "floor_cells",
    "generate",
    "hybrid_offsets",
    "lookup",
    "native_runtime",
    "neighbour_pairs",
    "neighbour_table",
    "sort_order",
    "stride",
    "unique",
]
