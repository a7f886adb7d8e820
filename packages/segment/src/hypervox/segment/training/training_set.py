"""The labelled scans of a run, and the weights of their classes."""

import zlib
from collections.abc import Sequence

import numpy as np

from .._messages import naming, progress_bar
from .._model import Model
from ..data.classes import IGNORED, codes_of, kinds_of
from ..data.scans import Scan, selection
from ..data.spill import Scratch
from ..data.units import Footprint, check_spacing, units_of
from ..inputs.grid import in_voxels
from .lessons import Roles
from .patches import Patches

# Against the commonest, so that a handful of mislabelled points cannot take over.
_MAX_WEIGHT = 10
_MAX_WEIGHT_WITHIN_CLASS = 2


class TrainingSet:
    """The scans that have labels, each one's points by class, their spacings, and a checksum to know them again.

    A point's kind is the number of its code among all those listed. Each kind has a weight in the loss.
    """

    def __init__(self, scans: Sequence[Scan], model: Model, scratch: Scratch, progress: bool = False) -> None:
        self.recipe = model.recipe
        self.features = model.features
        self.roles = Roles.of(model.classes)
        self.checksum = 0
        self.never_classified = 0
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
            raw = f"; {self.never_classified:,} have the code 0, never classified" if self.never_classified else ""
            raise ValueError(f"no training point has any of the listed codes in its {model.classes.field!r}{raw}")
        self.weights = _weights(self._kind_sizes, self.class_of_kind[:-1])
        self.sizes = np.array(self._sizes)
        self.labelled_voxels = np.array([scan.labelled_voxels for scan in self.scans])
        self.spacing = (min(self._spacings), max(self._spacings)) if self._spacings else None

    def _add(self, scan: Scan, model: Model, scratch: Scratch) -> None:
        positions, kinds, is_unlabelled, *columns = (
            np.concatenate(parts) for parts in zip(*_chunks(scan, model), strict=True)
        )
        labels = self.class_of_kind.astype(np.int16)[kinds]
        self.never_classified += int(is_unlabelled.sum())
        if (labels == IGNORED).all():
            return
        for array in (positions, labels, *columns):
            self.checksum = zlib.crc32(np.ascontiguousarray(array).data, self.checksum)
        # After the checksum, which a run that is resumed has stored.
        labels[is_unlabelled] = kinds[is_unlabelled] = IGNORED
        if (labels == IGNORED).all():
            return
        features = self.recipe.prepared(self.features, positions, self.features.encoded(columns, len(labels)))
        self.scans.append(Patches(scratch, positions, features, labels, kinds, self.features.context_rows(positions)))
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
    """For each chunk's points that take part: positions, kinds, whether never classified, and each field's columns."""
    chunks = []
    start = 0
    for cloud in scan.chunks():
        if start == 0:
            units = units_of(cloud, scan.unit, str(scan))
            edges = model.recipe.voxel_edges(model.voxel_size, model.unit, units, str(scan))
        rows = selection(scan.placed(cloud, start) & ~model.recipe.unseen(model.classes, cloud))
        start += len(cloud)
        kinds = kinds_of(model.classes, codes_of(cloud, model.classes.field)[rows])
        positions = in_voxels(cloud.xyz[rows], edges)
        chunks.append(
            [
                positions,
                kinds,
                model.classes.unlabelled(cloud)[rows],
                *(model.features.read(cloud, rows) if len(cloud) else ()),
            ]
        )
    return chunks
