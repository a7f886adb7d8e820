"""What the network sees. A point's features depend only on the points near it, so blocks agree with the whole."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hypervox import io, quantize

from ._scans import field_of

HEIGHT = "height"
COLOUR = ("red", "green", "blue")
# The sides, in voxels, of the columns in which low points are sought.
COLUMN_SIDES = (2, 8, 16)
# Every grid, the networks' coarsest included, repeats after this many voxels.
ALIGNMENT = 16
_AROUND = np.array(list(itertools.product((0, -1, 1), repeat=2)), np.int32)
_MAX_EXTENT = 2**29
_MAX_DEVIATIONS = 8


def expand_names(listed: Iterable[str]) -> list[str]:
    """Field names from the words of `--features`."""
    words = [word.strip() for text in listed for word in text.split(",") if word.strip()]
    groups = {"colour": COLOUR, "color": COLOUR, "none": ()}
    return list(dict.fromkeys(name for word in words for name in groups.get(word, (word,))))


def columns_of(cloud: io.PointCloud, name: str, rows: np.ndarray | slice) -> np.ndarray:
    """A field as float32 `(N, width)`."""
    with np.errstate(over="ignore"):
        values = field_of(cloud, name, "features")[rows].astype(np.float32)
    if not np.isfinite(values).all():
        raise ValueError(f"the feature {name!r} has values that are NaN, infinite or beyond float32")
    return values[:, None] if values.ndim == 1 else values


@dataclass(frozen=True)
class Field:
    """An input field, with the mean and the standard deviation of each of its columns in the training set."""

    name: str
    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.mean) != len(self.deviation) or not np.isfinite([self.mean, self.deviation]).all():
            raise ValueError(f"the statistics of the feature {self.name!r} are not usable")

    @classmethod
    def measured(cls, name: str, parts: list[np.ndarray]) -> "Field":
        if len(widths := {part.shape[1] for part in parts}) > 1:
            raise ValueError(f"the feature {name!r} has {min(widths)} columns in one file and {max(widths)} in another")
        values = np.concatenate(parts)
        return cls(name, tuple(values.mean(0, np.float64).tolist()), tuple(values.std(0, np.float64).tolist()))

    def standardised(self, columns: np.ndarray) -> np.ndarray:
        if columns.shape[1] != len(self.mean):
            raise ValueError(
                f"the feature {self.name!r} has {columns.shape[1]} columns, but the model takes {len(self.mean)}"
            )
        scaled = (columns - np.array(self.mean)) / [deviation or np.inf for deviation in self.deviation]
        return scaled.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS).astype(np.float32)


@dataclass(frozen=True)
class Features:
    """The fields that a network takes, and whether it takes heights too."""

    fields: tuple[Field, ...]
    height: bool

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields] + [HEIGHT] * self.height

    @property
    def field_channels(self) -> int:
        return sum(len(field.mean) for field in self.fields)

    @property
    def channels(self) -> int:
        """The width of a voxel's features, which end with its centroid and a constant."""
        return self.field_channels + len(COLUMN_SIDES) * self.height + 4

    def margin(self, overlap: int) -> int:
        """How far past an aligned edge points are needed, for the features to be right as far as `overlap`."""
        return max(-(-overlap // side) * side + side for side in COLUMN_SIDES) if self.height else overlap

    def standardised(self, columns: dict[str, np.ndarray], count: int) -> np.ndarray:
        parts = [field.standardised(columns[field.name]) for field in self.fields]
        return np.concatenate([np.empty((count, 0), np.float32), *parts], axis=1)

    def of_points(self, positions: np.ndarray, standardised: np.ndarray) -> np.ndarray:
        if not self.height:
            return standardised
        # The logarithm resolves grass from ground, and still holds a tower.
        return np.concatenate([standardised, np.log1p(4 * heights(positions)) / 2], axis=1)


def local_cells(positions: np.ndarray) -> np.ndarray:
    """int32 cells, counted from an aligned corner near the points."""
    cells = np.empty(positions.shape, np.int32)
    for axis, values in enumerate(positions.T):
        values = np.floor(values)
        values -= values.min() // ALIGNMENT * ALIGNMENT
        if values.max() > _MAX_EXTENT:
            raise ValueError(
                f"the coordinates are out of range: {'xyz'[axis]} spans {values.max():.3g} voxels, "
                f"and the limit is {_MAX_EXTENT:.3g}; remove stray points, or use larger voxels"
            )
        cells[:, axis] = values
    return cells


def heights(positions: np.ndarray) -> np.ndarray:
    """Each point's height above the lowest in its own column and the eight around it, for each size of column."""
    z = positions[:, 2]
    finest = quantize.voxelize(local_cells(positions[:, :2]), COLUMN_SIDES[0], z, feature_reduction="min")
    result = np.empty((len(z), len(COLUMN_SIDES)), np.float32)
    for channel, side in enumerate(COLUMN_SIDES):
        ratio = side // COLUMN_SIDES[0]
        columns = quantize.voxelize(finest.coordinates, ratio, finest.features, feature_reduction="min")
        # Each column offers its low point to its neighbours. The unshifted ones come first, and keep their rows.
        offered = (columns.coordinates + _AROUND[:, None]).reshape(-1, 2)
        lowest = quantize.voxelize(offered, 1, np.tile(columns.features, len(_AROUND)), feature_reduction="min")
        result[:, channel] = z - lowest.features[columns.inverse][finest.inverse]
    return result


def network_input(positions: np.ndarray, features: np.ndarray) -> tuple[quantize.Voxels, np.ndarray]:
    """The voxels of points, and for each its mean features, its centroid within the cell and a constant."""
    within = (positions - np.floor(positions)).astype(np.float32) * 2 - 1
    voxels = quantize.voxelize(local_cells(positions), 1, np.concatenate([features, within], axis=1))
    return voxels, np.concatenate([voxels.features, np.ones((len(voxels), 1), np.float32)], axis=1)
