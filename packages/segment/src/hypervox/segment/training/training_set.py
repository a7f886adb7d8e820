"""Labelled scans on disk, arranged so that a crop costs little more than its own points."""

import mmap
import zlib
from collections.abc import Sequence

import numpy as np

from hypervox import quantize

from .._messages import naming, progress_bar
from .._model import Model, voxel_edges
from ..data.classes import IGNORED, codes_of, kinds_of
from ..data.scans import Scan, selection
from ..data.spill import Scratch
from ..data.units import Footprint, check_spacing, units_of
from ..inputs.grid import in_voxels, local_cells

_PATCH_SIDE = 8
_OF_POINTS = ("positions", "features", "kinds")
# Against the commonest, so that a handful of mislabelled points cannot take over.
_MAX_WEIGHT, _MAX_WEIGHT_WITHIN_CLASS = 10, 2


class Patches:
    """One scan's points, sorted into patches: square columns a few voxels wide. Only a few numbers stay in memory."""

    def __init__(
        self, scratch: Scratch, positions: np.ndarray, features: np.ndarray, labels: np.ndarray, kinds: np.ndarray
    ) -> None:
        known = labels != IGNORED
        voxels = quantize.voxelize(local_cells(positions), 1, known)
        patches = quantize.voxelize(
            voxels.coordinates[:, :2], _PATCH_SIDE, voxels.features.astype(np.int64), feature_reduction="sum"
        )
        patch_of_point = patches.inverse[voxels.inverse]
        order = np.argsort(patch_of_point, kind="stable")
        pairs = quantize.voxelize(np.column_stack([labels[known], patch_of_point[known]]), 1)
        arrays = {
            "positions": positions,
            "features": features,
            "kinds": kinds,
            "places": patches.coordinates,
            "voxels": patches.counts,
            "labelled": patches.features,
            "starts": np.concatenate([[0], np.bincount(patch_of_point).cumsum()]),
            "holdings": np.column_stack([pairs.coordinates, pairs.counts]),  # class, patch, points
        }
        self.labelled_voxels, self._scratch, self._layout = int(patches.features.sum()), scratch, {}
        for name, values in arrays.items():
            stored = values.take(order, 0) if name in _OF_POINTS else values
            self._layout[name] = values.shape, values.dtype, scratch.append(stored)

    def crop(self, max_voxels: int, random: np.random.Generator, aim: int | None = None) -> list[np.ndarray]:
        """The positions, features and kinds of the patches nearest to a random labelled one, up to `max_voxels`.

        That one is always taken. With `aim`, it has points of that class.
        """
        # Mapped anew each time, so that the pages of earlier crops do not stay in this process.
        memory = mmap.mmap(self._scratch.file.fileno(), 0, access=mmap.ACCESS_READ)
        stored = {name: np.ndarray(shape, dtype, memory, at) for name, (shape, dtype, at) in self._layout.items()}
        places, starts = stored["places"], stored["starts"]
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
        lengths = starts[chosen + 1] - starts[chosen]
        rows = np.arange(lengths.sum()) + np.repeat(starts[chosen + 1] - lengths.cumsum(), lengths)
        return [stored[name].take(rows, 0) for name in _OF_POINTS]


class TrainingSet:
    """The scans that have labels, each one's points by class, their spacings, and a checksum to know them again.

    A point's kind is the number of its code among all those listed. Each kind has a weight in the loss.
    """

    def __init__(self, scans: Sequence[Scan], model: Model, scratch: Scratch, progress: bool = False) -> None:
        self.features, self.checksum = model.features, 0
        self.class_of_kind = np.array([*(n for n, codes in enumerate(model.classes.codes) for _ in codes), IGNORED])
        self._kind_sizes = np.zeros(len(self.class_of_kind) - 1, np.int64)
        self.scans: list[Patches] = []
        self._sizes: list[np.ndarray] = []
        self._spacings: list[float] = []
        with progress_bar("preparing", len(scans), "files", shown=progress) as bar:
            for scan in scans:
                with naming(scan):
                    self._add(scan, model, scratch)
                bar.update()
        if not self.scans:
            raise ValueError(f"no training point has any of the listed codes in its {model.classes.field!r}")
        self.weights = _weights(self._kind_sizes, self.class_of_kind[:-1])
        self.sizes = np.array(self._sizes)
        self.labelled_voxels = np.array([scan.labelled_voxels for scan in self.scans])
        self.spacing = (min(self._spacings), max(self._spacings)) if self._spacings else None

    def _add(self, scan: Scan, model: Model, scratch: Scratch) -> None:
        positions, kinds, *columns = (np.concatenate(parts) for parts in zip(*_chunks(scan, model), strict=True))
        labels = self.class_of_kind.astype(np.int16)[kinds]
        if (labels == IGNORED).all():
            return
        for array in (positions, labels, *columns):
            self.checksum = zlib.crc32(np.ascontiguousarray(array).data, self.checksum)
        features = self.features.encoded(columns, len(labels))
        if model.version == 1:  # its crops only turn, so their heights are known now
            features = self.features.of_points(positions, features)
        self.scans.append(Patches(scratch, positions, features, labels, kinds))
        self._kind_sizes += np.bincount(kinds[kinds != IGNORED], minlength=len(self._kind_sizes))
        self._sizes.append(np.bincount(labels[labels != IGNORED], minlength=len(model.classes)))
        footprint = Footprint()
        footprint.add(positions)
        check_spacing(str(scan), footprint.spacing, None)
        self._spacings += [footprint.spacing] if footprint.spacing else []


def _weights(sizes: np.ndarray, class_of_kind: np.ndarray) -> np.ndarray:
    """Classes weigh the inverse root of their size. So do the kinds within each, or trees would drown out grass."""

    def inverse_roots(counts: np.ndarray, most: float) -> np.ndarray:
        return np.sqrt(counts.max() / counts).clip(max=most)

    sizes = sizes.clip(min=1)
    weights = inverse_roots(np.bincount(class_of_kind, sizes), _MAX_WEIGHT)[class_of_kind]
    for number in np.unique(class_of_kind):
        own = class_of_kind == number
        within = inverse_roots(sizes[own], _MAX_WEIGHT_WITHIN_CLASS)
        weights[own] *= within / np.average(within, weights=sizes[own])
    return weights


def _chunks(scan: Scan, model: Model) -> list[list[np.ndarray]]:
    """For each chunk: the positions, the kinds and each field's columns, of the points that take part."""
    chunks, start = [], 0
    for cloud in scan.chunks():
        used, units = scan.placed(cloud, start), None
        if model.version > 1:
            used, units = used & ~model.classes.set_aside(cloud), units_of(cloud, scan.unit, str(scan))
        rows, start = selection(used), start + len(cloud)
        kinds = kinds_of(model.classes, codes_of(cloud, model.classes.field)[rows])
        positions = in_voxels(cloud.xyz[rows], voxel_edges(model.voxel_size, model.unit, units))
        chunks.append([positions, kinds, *(model.features.read(cloud, rows) if len(cloud) else ())])
    return chunks
