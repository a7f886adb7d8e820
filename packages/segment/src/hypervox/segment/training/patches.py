"""A labelled scan on disk, arranged so that a crop costs little more than its own points."""

import mmap
from typing import NamedTuple

import numpy as np

from hypervox import quantize

from ..data.classes import IGNORED
from ..data.spill import Scratch
from ..inputs.grid import local_cells

_PATCH_SIDE = 8
# How many patches beyond a crop its context goes. What lies farther seldom changes a feature.
_CONTEXT_PATCHES = 22
_OF_POINTS = ("positions", "features", "kinds")


class Sample(NamedTuple):
    """A crop's points, and the positions of the context round it."""

    positions: np.ndarray
    features: np.ndarray
    kinds: np.ndarray
    context: np.ndarray


class Patches:
    """One scan's points, sorted into patches: square columns a few voxels wide. Only a few numbers stay in memory."""

    def __init__(
        self,
        scratch: Scratch,
        positions: np.ndarray,
        features: np.ndarray,
        labels: np.ndarray,
        kinds: np.ndarray,
        context_rows: np.ndarray,
    ) -> None:
        known = labels != IGNORED
        voxels = quantize.voxelize(local_cells(positions), 1, known)
        patches = quantize.voxelize(
            voxels.coordinates[:, :2], _PATCH_SIDE, voxels.features.astype(np.int64), feature_reduction="sum"
        )
        patch_of_point = patches.inverse[voxels.inverse]
        order = np.argsort(patch_of_point, kind="stable")
        pairs = quantize.voxelize(np.column_stack([labels[known], patch_of_point[known]]), 1)
        context_patches = patch_of_point[context_rows]
        arrays = {
            "positions": positions,
            "features": features,
            "kinds": kinds,
            "places": patches.coordinates,
            "voxels": patches.counts,
            "labelled": patches.features,
            "starts": _starts(patch_of_point, len(patches)),
            "context": positions[context_rows[np.argsort(context_patches, kind="stable")]],
            "context_starts": _starts(context_patches, len(patches)),
            "holdings": np.column_stack([pairs.coordinates, pairs.counts]),  # class, patch, points
        }
        self.labelled_voxels = int(patches.features.sum())
        self._scratch = scratch
        self._layout = {}
        for name, values in arrays.items():
            stored = values.take(order, 0) if name in _OF_POINTS else values
            self._layout[name] = values.shape, values.dtype, scratch.append(stored)

    def crop(self, max_voxels: int, random: np.random.Generator, aim: int | None = None) -> Sample:
        """The points of the patches nearest to a random labelled one, up to `max_voxels`.

        That one is always taken. With `aim`, it has points of that class.
        """
        # Mapped anew each time, so that the pages of earlier crops do not stay in this process.
        memory = mmap.mmap(self._scratch.file.fileno(), 0, access=mmap.ACCESS_READ)
        stored = {name: np.ndarray(shape, dtype, memory, at) for name, (shape, dtype, at) in self._layout.items()}
        places = stored["places"]
        if aim is None:
            centre = random.choice(len(places), p=stored["labelled"] / self.labelled_voxels)
        else:
            _, patches, points = stored["holdings"][stored["holdings"][:, 0] == aim].T
            centre = random.choice(patches, p=points / points.sum())
        distances = np.hypot(*(places - places[centre]).T)
        candidates = min(max_voxels, len(distances))
        near = np.flatnonzero(distances <= np.partition(distances, candidates - 1)[candidates - 1])
        near = near[np.argsort(distances[near], kind="stable")]
        chosen = near[: max(1, int(np.searchsorted(stored["voxels"][near].cumsum(), max_voxels, side="right")))]
        is_context = distances <= distances[chosen[-1]] + _CONTEXT_PATCHES
        is_context[chosen] = False
        context = stored["context"].take(_rows(stored["context_starts"], np.flatnonzero(is_context)), 0)
        rows = _rows(stored["starts"], chosen)
        positions, features, kinds = (stored[name].take(rows, 0) for name in _OF_POINTS)
        return Sample(positions, features, kinds, context)


def _starts(patch_of_row: np.ndarray, patches: int) -> np.ndarray:
    """Where each patch's rows start once they are sorted, and where the last end."""
    return np.concatenate([[0], np.bincount(patch_of_row, minlength=patches).cumsum()])


def _rows(starts: np.ndarray, patches: np.ndarray) -> np.ndarray:
    lengths = starts[patches + 1] - starts[patches]
    return np.arange(lengths.sum()) + np.repeat(starts[patches + 1] - lengths.cumsum(), lengths)
