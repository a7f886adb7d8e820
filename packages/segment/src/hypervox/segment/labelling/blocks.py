"""Points in any order to rectangular blocks, each with a margin of its neighbours' points."""

import itertools
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from ..data.spill import Key, Scratch, Spill
from ..data.units import Footprint
from ..inputs.features import Features
from ..inputs.grid import ALIGNMENT
from .records import BORROWED, Records, is_in, rows_of

# Smaller squares waste less of what a block reads, but a shuffled file leaves a run in each for every chunk.
_SQUARES_ALONG_A_BLOCK = 4
_SMALLEST_SQUARE = 2 * ALIGNMENT


class Block(NamedTuple):
    """What is needed to label a block.

    Attributes:
        positions: `(N, 3)`: its own points and those of its margin.
        fields: `(N, channels)`: their encoded fields.
        context: The positions of the context rows within the features' reach.
        is_seen: `(N,)`: which points lie within the overlap, and so are shown to the network.
        own: The numbers of the points to label.
        rows: Their rows in the scan.
    """

    positions: np.ndarray
    fields: np.ndarray
    context: np.ndarray
    is_seen: np.ndarray
    own: np.ndarray
    rows: np.ndarray


class Blocks:
    """Blocks of any height, whose edges lie on the coarsest grid.

    Each point is filed once, under its square of a fixed grid. The blocks are laid out only when all are in. If
    `is_fitted`, they divide the scan's extent evenly, in no more memory than a square of `side` voxels takes. That
    leaves no slivers, which are nearly all overlap. Otherwise they are the squares of `side` voxels from the origin.
    """

    def __init__(self, scratch: Scratch, side: int, overlap: int, features: Features, is_fitted: bool) -> None:
        self._side = _aligned(side)
        self._overlap = overlap
        self._features = features
        self._is_fitted = is_fitted
        square = max(_aligned(self._side // _SQUARES_ALONG_A_BLOCK), _SMALLEST_SQUARE)
        self._points = _Squares(Spill(scratch, Records.dtypes(features.field_channels)), square)
        self._context = _Squares(Spill(scratch, Records.dtypes(0)), max(features.reach(overlap), square))
        self._occupied: set[Key] = set()
        self._has_borrowed = False

    def add(self, records: Records, *, borrowed: bool = False) -> None:
        """Take points. Those of one column stay in order, so that their sums have the same bits in every block."""
        squares = self._points.add(records.table)
        context = self._features.context_rows(records.positions)
        self._context.add(rows_of([records.rows, *records.positions.T], context))
        self._occupied.update(() if borrowed else squares)
        self._has_borrowed |= borrowed

    def over(self, footprint: Footprint) -> Generator[Block, None, None]:
        """The blocks that hold points of the scan's own, which have this footprint."""
        if not self._occupied:
            return
        start, last = np.floor([footprint.low, footprint.high]).astype(np.int64)
        origin = start // ALIGNMENT * ALIGNMENT * self._is_fitted
        sides = np.array(self._even_sides((last + 1 - origin).tolist()) if self._is_fitted else [self._side] * 2)
        places: set[Key] = set()
        for square in self._occupied:
            low, high = self._points.corners_of(square)
            places.update(_touched(np.maximum(low, start) - origin, np.minimum(high, last + 1) - origin, sides))
        corners = (origin + sides * place for place in sorted(places))
        yield from filter(lambda block: len(block.own), (self._block(low, low + sides) for low in corners))

    def _block(self, low: np.ndarray, high: np.ndarray) -> Block:
        overlap = self._overlap
        margin = self._features.margin(overlap)
        reach = self._features.reach(overlap)
        near = self._points.within(low - margin, high + margin)
        context = self._context.within(low - reach, high + reach).positions
        x, y, _ = near.positions.T
        own = np.flatnonzero(is_in(low, high, x, y) & (near.rows != BORROWED))
        is_seen = is_in(low - overlap, high + overlap, x, y)
        return Block(near.positions, near.fields, context, is_seen, own, near.rows[own])

    def _even_sides(self, lengths: list[int]) -> list[int]:
        """The sides that show the network the least area in all, and no more at once than a square block would."""
        outer_edges = 2 * self._has_borrowed

        def cuts(length: int) -> Iterator[_Cut]:
            enough = -(-length // self._side)
            for count in range(max(enough - 1, 1), enough + 1):
                side = _aligned(-(-length // count))
                longest = side + self._overlap * min(2, count - 1 + outer_edges)
                yield _Cut(side, longest, length + self._overlap * (2 * (count - 1) + outer_edges))

        limit = (self._side + 2 * self._overlap) ** 2
        allowed = [(x, y) for x, y in itertools.product(*map(cuts, lengths)) if x.longest * y.longest <= limit]
        return [cut.side for cut in min(allowed, key=lambda pair: pair[0].total * pair[1].total)]


class _Cut(NamedTuple):
    """A way to divide an axis: the blocks' side, the longest block with its overlap, and all of them with theirs."""

    side: int
    longest: int
    total: int


class _Squares:
    """Records on disk, filed by the square that they lie in."""

    def __init__(self, spill: Spill, side: int) -> None:
        self._spill = spill
        self._side = side

    def add(self, table: list[np.ndarray]) -> list[Key]:
        """File a table of `Records`, and return the squares that its rows went to."""
        return self._spill.add([np.floor(values).astype(np.int64) // self._side for values in table[1:3]], table)

    def corners_of(self, square: Key) -> tuple[np.ndarray, np.ndarray]:
        low = np.multiply(square, self._side)
        return low, low + self._side

    def within(self, low: np.ndarray, high: np.ndarray) -> Records:
        """The records that lie between two corners."""
        tables = [self._spill.read(())]  # an empty one, which has the columns' types
        for square in filter(self._spill.__contains__, _touched(low, high, self._side)):
            table = self._spill.read(square)
            own_low, own_high = self.corners_of(square)
            is_whole = (low <= own_low).all() and (own_high <= high).all()
            tables.append(table if is_whole else rows_of(table, is_in(low, high, *table[1:3])))
        return Records.of_tables(tables)


def _aligned(voxels: int) -> int:
    return -(-voxels // ALIGNMENT) * ALIGNMENT


def _touched(low: np.ndarray, high: np.ndarray, sides: np.ndarray | int) -> Iterator[Key]:
    """The cells of a grid that have a voxel from the corner `low` up to the corner `high`."""
    return itertools.product(*map(range, low // sides, (high - 1) // sides + 1))
