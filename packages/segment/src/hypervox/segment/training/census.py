"""A first pass over the training scans, which settles whatever the caller left open."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hypervox import io

from .._messages import naming, progress_bar
from ..data.classes import LAS_FIELD, MAX_CLASSES, NEVER_CLASSIFIED, Classes, codes_of, withheld
from ..data.scans import LABEL_FIELDS, Scan, selection
from ..data.units import units_of
from ..inputs.features import Features, Field
from ..inputs.fields import COLOUR, HEIGHT, INTENSITY, RETURNS, columns_of, has_feature

_USUAL = ((INTENSITY,), (RETURNS,), COLOUR)


class _Moments:
    """The mean and the variance of columns that come in parts."""

    def __init__(self, width: int) -> None:
        self.count = 0
        self.mean = np.zeros(width)
        self.variance = np.zeros(width)

    def add(self, columns: np.ndarray) -> None:
        self.count += len(columns)
        share = len(columns) / self.count
        gap = columns.mean(0, np.float64) - self.mean
        self.variance = (1 - share) * (self.variance + share * gap**2) + share * columns.var(0, np.float64)
        self.mean = self.mean + share * gap


@dataclass
class Census:
    """The label field, its codes, the first unit that a scan states, and the statistics of possible features."""

    label_field: str | None
    names: Sequence[str] | None
    unit: float | None = None
    codes: set[int] = field(default_factory=set)
    points: int = 0
    _moments: dict[str, _Moments] = field(default_factory=dict)
    _usual: tuple[tuple[str, ...], ...] = _USUAL

    def take(self, scans: Sequence[Scan], progress: bool, likely_field: str | None = None) -> "Census":
        with progress_bar("reading", len(scans), "files", shown=progress) as bar:
            for scan in scans:
                with naming(scan):
                    self._add_scan(scan, [likely_field, *LABEL_FIELDS] if likely_field else LABEL_FIELDS)
                bar.update()
        if not self.points:
            raise ValueError("the training scans have no points")
        return self

    def each_code(self) -> Classes:
        if not self.codes:
            raise ValueError(f"no training point has a label in its {self.label_field!r}: they were never classified")
        if len(self.codes) > MAX_CLASSES:
            raise ValueError(f"there must be 2 to {MAX_CLASSES} classes in {self.label_field!r}, but it has more codes")
        return Classes.of(str(self.label_field), {str(code): code for code in sorted(self.codes)})

    def features(self) -> Features:
        names = self.names
        if names is None:
            names = [*(name for group in self._usual if self.label_field not in group for name in group), HEIGHT]
        elif self.label_field in names:
            raise ValueError(f"{self.label_field!r} holds the labels, so it cannot be a feature too")
        moments = {name: self._moments[name] for name in names if name != HEIGHT}
        fields = (
            Field(name, tuple(m.mean.tolist()), tuple(np.sqrt(m.variance).tolist())) for name, m in moments.items()
        )
        # Nobody asked for the returns, so a scan without them is not refused.
        return Features(tuple(fields), HEIGHT in names, (RETURNS,) if self.names is None else ())

    def _add_scan(self, scan: Scan, label_fields: Sequence[str]) -> None:
        recorded = set()
        start = 0
        before = self.points
        for cloud in scan.chunks():
            if self.label_field is None:
                self.label_field = next((name for name in label_fields if name in cloud.fields), label_fields[0])
            if start == 0 and (units := units_of(cloud, scan.unit, str(scan))):
                self.unit = self.unit or units.nominal
            rows = selection(scan.placed(cloud, start) & ~withheld(cloud))
            codes = codes_of(cloud, self.label_field)[rows]
            start = start + len(cloud)
            self.points = self.points + len(codes)
            if len(self.codes) <= MAX_CLASSES:
                is_label = ~np.isnan(codes)
                if cloud.header is not None and self.label_field == LAS_FIELD:  # elsewhere, 0 may be a real class
                    is_label &= codes != NEVER_CLASSIFIED
                self.codes.update(map(int, np.unique(codes[is_label])[: MAX_CLASSES + 1]))
            for name in self._names_in(cloud) if len(codes) else ():
                columns = columns_of(cloud, name, rows)
                moments = self._moments.setdefault(name, _Moments(columns.shape[1]))
                if (width := len(moments.mean)) != columns.shape[1]:
                    raise ValueError(
                        f"the feature {name!r} has {columns.shape[1]} columns, but {width} in another scan"
                    )
                moments.add(columns)
                recorded.update([name] if columns.any() else [])
        # LAS has room for intensity, returns and often colour, whether or not they were recorded.
        if self.points > before:
            self._usual = tuple(group for group in self._usual if recorded.intersection(group))

    def _names_in(self, cloud: io.PointCloud) -> list[str]:
        if self.names is None:
            return [name for group in self._usual if all(has_feature(cloud, n) for n in group) for name in group]
        return [name for name in self.names if name != HEIGHT]
