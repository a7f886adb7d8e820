"""A scan's points as a model takes them, with warnings where they are unlike its training set."""

import math
from collections.abc import Iterator

import numpy as np

from hypervox import io

from .._messages import naming, warn
from .._model import Model
from ..data.scans import Scan, selection
from ..data.units import Footprint, ScanUnits, check_spacing, units_of
from ..inputs.grid import in_voxels
from .blocks import record_type

_SUSPICIOUS_RATIO = 20


class Intake:
    """Iterating gives the records of each chunk's points that take part, and learns the scan's footprint and grid."""

    def __init__(self, scan: Scan, model: Model) -> None:
        self._scan = scan
        self._model = model
        self.footprint = Footprint()
        self.count = 0
        self.crs: str | None = None
        self.voxel_edges = np.ones(3)
        self._units: ScanUnits | None = None
        self._squares = np.zeros(len(model.features.fields))

    def __iter__(self) -> Iterator[np.ndarray]:
        scan = self._scan
        model = self._model
        start = 0
        with naming(scan):
            for cloud in scan.chunks():
                if start == 0:
                    self.crs = cloud.crs
                    self._units = units_of(cloud, scan.unit, str(scan))
                    self.voxel_edges = model.recipe.voxel_edges(model.voxel_size, model.unit, self._units, str(scan))
                yield self._records(cloud, start)
                start += len(cloud)

    def _records(self, cloud: io.PointCloud, start: int) -> np.ndarray:
        model = self._model
        used = self._scan.placed(cloud, start) & ~model.recipe.unseen(model.classes, cloud)
        rows = selection(used)
        records = np.empty(np.count_nonzero(used), record_type(model.features.field_channels))
        parts = model.features.read(cloud, rows)
        positions = in_voxels(cloud.xyz[rows], self.voxel_edges)
        records["row"] = start + np.flatnonzero(used)
        records["position"] = positions
        records["fields"] = model.features.encoded(parts, len(records))
        self.footprint.add(positions)
        self._squares += [np.square(part, dtype=np.float64).sum() for part in parts]
        self.count += len(records)
        return records

    def warn_of_differences(self) -> None:
        scan = self._scan
        model = self._model
        check_spacing(str(scan), self.footprint.spacing, model.spacing)
        if model.unit is None and self._units is not None and self._units.nominal != 1:
            warn(
                f"{scan}: its unit is {self._units.nominal:.6g} m, but the model does not know its own, so nothing is "
                "converted; if they differ, train it again with `unit`"
            )
        for field, squares in zip(model.features.fields if self.count else (), self._squares, strict=False):
            here = math.sqrt(squares / self.count)
            trained = math.hypot(*field.mean, *field.deviation)
            if not model.features.is_standardised(field):
                if trained and not here and self.footprint.spacing:
                    warn(f"{scan}: {field.name!r} is unrecorded here, so the labels will be somewhat poorer")
            elif max(here, trained) > _SUSPICIOUS_RATIO * min(here, trained):
                warn(
                    f"{scan}: {field.name!r} is about {here:.3g} here but was {trained:.3g} in training; "
                    "if it is unrecorded or on another scale, the labels will be poor"
                )
