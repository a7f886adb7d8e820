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
from .records import Records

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
        self._start = 0
        self._units: ScanUnits | None = None
        self._squares = np.zeros(len(model.features.fields))

    def __iter__(self) -> Iterator[Records]:
        with naming(self._scan):
            yield from map(self.records, self._scan.chunks())

    def records(self, cloud: io.PointCloud) -> Records:
        """Those of the scan's next chunk."""
        scan = self._scan
        model = self._model
        start = self._start
        self._start += len(cloud)
        if start == 0:
            self.crs = cloud.crs
            self._units = units_of(cloud, scan.unit, str(scan))
            self.voxel_edges = model.recipe.voxel_edges(model.voxel_size, model.unit, self._units, str(scan))
        used = scan.placed(cloud, start) & ~model.recipe.unseen(model.classes, cloud)
        rows = selection(used)
        numbers = np.arange(start, self._start)[rows]
        parts = model.features.read(cloud, rows)
        positions = in_voxels(np.asfortranarray(cloud.xyz[rows]), self.voxel_edges)
        self.footprint.add(positions)
        self._squares += [np.einsum("ij,ij", part, part, dtype=np.float64) for part in parts]
        self.count += len(numbers)
        return Records(numbers, positions, np.asfortranarray(model.features.encoded(parts, len(numbers))))

    def warn_of_differences(self) -> None:
        scan = self._scan
        model = self._model
        if model.unit is None:  # then a scan's unit converts nothing
            advice = "if the unit is another, train a new model with `unit`, and give this scan's too"
        elif self._units is None:
            advice = "if the unit is another, give `unit`"
        else:
            advice = "if they are, fine-tune on such scans"
        check_spacing(str(scan), self.footprint.spacing, model.spacing, advice)
        if model.unit is None and self._units is not None and self._units.nominal != 1:
            warn(
                f"{scan}: its unit is {self._units.nominal:.6g} m, but the model does not know its own, so nothing is "
                "converted; if they differ, train a new model with `unit`"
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
