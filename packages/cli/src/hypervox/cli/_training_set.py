"""Labelled scans in memory, arranged so that a crop costs little more than its own points."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hypervox import io, quantize

from ._classes import IGNORED, Classes, codes_of
from ._console import progress
from ._features import COLOUR, HEIGHT, Features, Field, columns_of, local_cells
from ._scans import LABEL_FIELDS, chunks_of, in_voxels, naming, placed_rows

_PATCH_SIDE = 8
_USUAL_FIELDS = (("intensity",), COLOUR)


class Scan:
    """Points sorted into patches: square columns a few voxels wide."""

    def __init__(self, positions: np.ndarray, features: np.ndarray, labels: np.ndarray) -> None:
        voxels = quantize.voxelize(local_cells(positions), 1, labels != IGNORED)
        patches = quantize.voxelize(
            voxels.coordinates[:, :2], _PATCH_SIDE, voxels.features.astype(np.int64), feature_reduction="sum"
        )
        patch_of_point = patches.inverse[voxels.inverse]
        order = np.argsort(patch_of_point, kind="stable")
        self.positions, self.features, self.labels = positions[order], features[order], labels[order]
        self.labelled_voxels = int(patches.features.sum())
        self._places, self._voxels, self._labelled = patches.coordinates, patches.counts, patches.features
        self._starts = np.concatenate([[0], np.bincount(patch_of_point).cumsum()])

    def crop(self, max_voxels: int, random: np.random.Generator) -> np.ndarray:
        """The rows of the patches nearest to a random labelled one, as many as fit in `max_voxels`, and that one."""
        centre = self._places[random.choice(len(self._places), p=self._labelled / self.labelled_voxels)]
        distances = np.hypot(*(self._places - centre).T)
        candidates = min(max_voxels, len(distances))
        near = np.flatnonzero(distances <= np.partition(distances, candidates - 1)[candidates - 1])
        near = near[np.argsort(distances[near], kind="stable")]
        chosen = near[: max(1, int(np.searchsorted(self._voxels[near].cumsum(), max_voxels, side="right")))]
        lengths = self._starts[chosen + 1] - self._starts[chosen]
        return np.arange(lengths.sum()) + np.repeat(self._starts[chosen + 1] - lengths.cumsum(), lengths)


@dataclass
class TrainingSet:
    """The scans that have labels, the points in each class, and a checksum by which to know them again."""

    scans: list[Scan]
    features: Features
    classes: Classes
    class_sizes: np.ndarray
    checksum: int


@dataclass
class _Points:
    path: Path
    positions: np.ndarray
    columns: dict[str, np.ndarray]
    codes: np.ndarray


def load_training_set(
    paths: Sequence[Path],
    voxel_size: float,
    feature_names: Sequence[str] | None = None,
    label_field: str | None = None,
    listed_classes: Sequence[tuple[str, tuple[int, ...]]] = (),
    *,
    skip_nan: bool = False,
    quiet: bool = True,
) -> TrainingSet:
    """Read the files, and settle from them whatever is not given."""
    files = []
    with progress("reading", len(paths), "files", hidden=quiet) as bar:
        for path in paths:
            with naming(path):
                points, label_field = _read(path, voxel_size, feature_names, label_field, skip_nan)
            files += [points] if len(points.codes) else []
            bar.update()
    if not files or label_field is None:
        raise ValueError("the training files have no points")
    if listed_classes:
        classes = Classes(label_field, *zip(*listed_classes, strict=True))
    else:
        classes = Classes.each_code(label_field, np.concatenate([np.unique(file.codes) for file in files]))
    features = _choose_features(files, feature_names, label_field)

    scans, class_sizes, checksum = [], np.zeros(len(classes), np.int64), 0
    while files:
        file = files.pop(0)
        labels = classes.indices(file.codes)
        if (labels == IGNORED).all():
            continue
        class_sizes += np.bincount(labels[labels != IGNORED], minlength=len(classes))
        for array in (file.positions, labels, *(file.columns[field.name] for field in features.fields)):
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
        with naming(file.path):
            standardised = features.standardised(file.columns, len(labels))
            scans.append(Scan(file.positions, features.of_points(file.positions, standardised), labels))
    if not scans:
        raise ValueError(f"no training point has any of the listed codes in its {label_field!r}")
    return TrainingSet(scans, features, classes, class_sizes, checksum)


def _read(
    path: Path, voxel_size: float, names: Sequence[str] | None, label_field: str | None, skip_nan: bool
) -> tuple[_Points, str | None]:
    positions, codes = [], []
    columns: dict[str, list[np.ndarray]] = {}
    for cloud in chunks_of(path):
        label_field = label_field or next((name for name in LABEL_FIELDS if name in cloud.fields), LABEL_FIELDS[0])
        rows = placed_rows(cloud, skip_nan)
        codes.append(codes_of(cloud, label_field)[rows])
        positions.append(in_voxels(cloud.xyz[rows], voxel_size))
        for name in _fields_to_read(cloud, names):
            columns.setdefault(name, []).append(columns_of(cloud, name, rows))
    joined = {name: np.concatenate(parts) for name, parts in columns.items()}
    return _Points(path, np.concatenate(positions), joined, np.concatenate(codes)), label_field


def _fields_to_read(cloud: io.PointCloud, names: Sequence[str] | None) -> list[str]:
    if names is None:
        return [name for group in _USUAL_FIELDS if set(group) <= set(cloud.fields) for name in group]
    return [name for name in names if name != HEIGHT]


def _choose_features(files: list[_Points], names: Sequence[str] | None, label_field: str) -> Features:
    if names is None:
        # LAS has room for intensity, and often colour, whether or not they were recorded.
        recorded = [
            group
            for group in _USUAL_FIELDS
            if label_field not in group
            and all(any(name in file.columns and file.columns[name].any() for name in group) for file in files)
        ]
        names = [*(name for group in recorded for name in group), HEIGHT]
    elif label_field in names:
        raise ValueError(f"{label_field!r} holds the labels, so it cannot be a feature too")
    fields = (Field.measured(name, [file.columns[name] for file in files]) for name in names if name != HEIGHT)
    return Features(tuple(fields), HEIGHT in names)
