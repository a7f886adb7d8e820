"""The points that take part in labelling, in the form in which they wait on disk."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# The row of a point that another tile lends.
BORROWED = -1


@dataclass(frozen=True)
class Records:
    """Points as a model takes them. Each column is contiguous.

    Attributes:
        rows: int64 `(N,)`: each point's row in its scan, or `BORROWED`.
        positions: float64 `(N, 3)`, in voxels.
        fields: float32 `(N, channels)`: the encoded fields.
    """

    rows: np.ndarray
    positions: np.ndarray
    fields: np.ndarray

    @staticmethod
    def dtypes(channels: int) -> list[str]:
        """The types of the `table`'s columns."""
        return ["i8", *["f8"] * 3, *["f4"] * channels]

    @classmethod
    def of_tables(cls, tables: Sequence[Sequence[np.ndarray]]) -> "Records":
        """The rows of one or more tables, one after another."""
        count = sum(len(table[0]) for table in tables)
        channels = len(tables[0]) - len(cls.dtypes(0))
        records = cls(np.empty(count, "i8"), np.empty((count, 3), "f8", "F"), np.empty((count, channels), "f4", "F"))
        for column, parts in zip(records.table, zip(*tables, strict=True), strict=True):
            np.concatenate(parts, out=column)
        return records

    @property
    def table(self) -> list[np.ndarray]:
        """The columns, for a `Spill`."""
        return [self.rows, *self.positions.T, *self.fields.T]


def rows_of(table: Sequence[np.ndarray], rows: np.ndarray) -> list[np.ndarray]:
    """Some rows of a table, by their numbers or by a mask."""
    return [column[rows] for column in table]


def is_in(low: np.ndarray, high: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Which points lie from the corner `low` up to the corner `high`, in plan."""
    return (x >= low[0]) & (x < high[0]) & (y >= low[1]) & (y < high[1])
