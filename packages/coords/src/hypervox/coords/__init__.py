"""Coordinate sets, kernel shapes, neighbour maps and searches among points, on NumPy arrays."""

from ._atomic import atomic_write
from ._neighbours import NeighbourPairs, lookup, neighbour_pairs, neighbour_table
from ._proximity import Nearest, Within, nearest, within
from ._regions import Regions, local_shape, partition
from ._runtime import allocate, empty_cache, native_runtime
from ._sets import Strided, Unique, floor_cells, generate, sort_order, stride, unique
from ._shapes import cross_offsets, cube_offsets, hybrid_offsets

__all__ = [
    "Nearest",
    "NeighbourPairs",
    "Regions",
    "Strided",
    "Unique",
    "Within",
    "allocate",
    "atomic_write",
    "cross_offsets",
    "cube_offsets",
    "empty_cache",
    "floor_cells",
    "generate",
    "hybrid_offsets",
    "local_shape",
    "lookup",
    "native_runtime",
    "nearest",
    "neighbour_pairs",
    "neighbour_table",
    "partition",
    "sort_order",
    "stride",
    "unique",
    "within",
]
