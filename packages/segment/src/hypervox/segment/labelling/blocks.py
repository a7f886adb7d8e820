"""Points in any order to square blocks, each with a margin of its neighbours' points."""

import itertools
from collections.abc import Iterator

import numpy as np

from ..data.spill import Key, Scratch, Spill
from ..inputs.features import Features
from ..inputs.grid import ALIGNMENT

# The row of a point that another tile lends.
BORROWED = -1


def record_type(channels: int) -> np.dtype:
    return np.dtype([("row", "i8"), ("position", "f8", (3,)), ("fields", "f4", (channels,))])


class Blocks:
    """Blocks of `side` voxels in x and y, and of any height, whose edges lie on the coarsest grid.

    A block has all the points within the features' margin, and their context rows from there to their reach.
    """

    def __init__(self, scratch: Scratch, side: int, overlap: int, features: Features) -> None:
        self._side = -(-side // ALIGNMENT) * ALIGNMENT
        self._features = features
        self._margin = features.margin(overlap)
        self._reach = features.reach(overlap)
        self._spill = Spill(scratch, record_type(features.field_channels))
        self._occupied: set[Key] = set()

    def add(self, records: np.ndarray, *, borrowed: bool = False) -> None:
        """Take points. Those of one column stay in order, so that their sums have the same bits in every block."""
        home, within = np.divmod(np.floor(records["position"][:, :2]).astype(np.int64), self._side)
        homes = self._spill.add(home, records)
        self._occupied.update(() if borrowed else homes)
        self._lend(records, home, within, 0, self._margin)
        rows = self._features.context_rows(records["position"])
        self._lend(records.take(rows), home[rows], within[rows], self._margin, self._reach)

    def _lend(self, records: np.ndarray, home: np.ndarray, within: np.ndarray, inner: int, outer: int) -> None:
        """File each record under the blocks that lie more than `inner` voxels from it, and at most `outer`."""
        farthest = -(-outer // self._side)
        steps = range(-farthest, farthest + 1)
        gaps_x, gaps_y = ({step: self._beyond(axis - step * self._side) for step in steps} for axis in within.T)
        for x, y in itertools.product(steps, repeat=2):
            gaps = np.maximum(gaps_x[x], gaps_y[y])
            near = np.flatnonzero((gaps > inner) & (gaps <= outer))
            self._spill.add(home[near] + (x, y), records.take(near))

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each block's records, and how many voxels outside the block each lies: 0 for its own."""
        for key in sorted(self._occupied):
            records = self._spill.read(key)
            x, y = (np.floor(records["position"][:, axis]) - key[axis] * self._side for axis in range(2))
            yield records, np.maximum(self._beyond(x), self._beyond(y))

    def _beyond(self, cells: np.ndarray) -> np.ndarray:
        return np.maximum(-cells, cells - (self._side - 1)).clip(min=0)
