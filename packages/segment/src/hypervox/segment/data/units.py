"""Units of length, and how far apart a scan's points lie."""

import math

import numpy as np

from hypervox import coords, io

from .._messages import warn

_FOOT, _SURVEY_FOOT = 0.3048, 1200 / 3937
_METRES = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    "cm": 0.01,
    "mm": 0.001,
    **dict.fromkeys(("ft", "foot", "feet"), _FOOT),
    **dict.fromkeys(("us-ft", "ftus", "us-foot", "us-feet", "us-survey-foot"), _SURVEY_FOOT),
}
_COLUMN_SIDE = 8
_MAX_COLUMNS = 2_000_000
_FEWEST_POINTS = 100


def metres_in(unit: str | float) -> float:
    try:
        metres = _METRES.get(str(unit).strip().lower().replace(" ", "-").replace("_", "-")) or float(unit)
    except (TypeError, ValueError):
        metres = math.nan
    if not 0 < metres < math.inf:
        raise ValueError(f"`unit` must be m, cm, mm, ft, us-ft or a length in metres, not {unit!r}")
    return metres


def units_of(cloud: io.PointCloud, given: str | float | None, name: str) -> tuple[float, float] | None:
    """Metres in the horizontal and the vertical unit: by the CRS, or else as given, or else None."""
    fallback = None if given is None else (metres_in(given),) * 2
    try:
        units = cloud.units
    except ValueError as error:
        if given is None:
            warn(f"{name}: the unit is unknown ({error}); give `unit` if it is not the model's")
        return fallback
    if units is None:
        return fallback
    if units.horizontal is None or units.vertical is None:
        raise ValueError("its CRS has coordinates in degrees, which are no lengths; project it first, to UTM for one")
    if fallback is not None and not math.isclose(fallback[0], units.horizontal, rel_tol=1e-4):
        warn(f"{name}: `unit` is not used, since the CRS has a unit of {units.horizontal:.6g} m")
    return units.horizontal, units.vertical


class Footprint:
    """The columns that points occupy, from which their spacing in plan follows."""

    def __init__(self) -> None:
        self.columns, self.points = np.empty((0, 2), np.int32), 0

    def add(self, positions: np.ndarray) -> None:
        if len(self.columns) < _MAX_COLUMNS:  # by then the spacing is known well enough
            # Columns 2**32 apart count as one, which does no harm.
            columns = np.floor(positions[:, :2] / _COLUMN_SIDE).astype(np.int64).astype(np.int32)
            columns = np.concatenate([self.columns, columns])
            self.columns, self.points = columns[coords.unique(columns).index], self.points + len(positions)

    @property
    def spacing(self) -> float | None:
        """In voxels, and at most a column's side. None if the points are too few to tell."""
        return _COLUMN_SIDE * math.sqrt(len(self.columns) / self.points) if self.points >= _FEWEST_POINTS else None


def check_spacing(name: str, spacing: float | None, trained: tuple[float, float] | None) -> None:
    """Warn of a spacing far from the training set's or, if that is unknown, of one that no voxel size suits."""
    low, high = (trained[0] / 2.5, trained[1] * 2.5) if trained else (0.01, _COLUMN_SIDE / 2)
    if spacing is None or low <= spacing <= high:
        return
    here = f"{name}: the points lie {'at least ' * (spacing > _COLUMN_SIDE / 2)}{spacing:.2g} voxels apart"
    if trained:
        usual = " to ".join(dict.fromkeys(f"{end:.2g}" for end in trained))
        warn(f"{here}, against {usual} in training, so the labels may be poor; if the unit is another, give `unit`")
    else:
        warn(f"{here}, where about 0.5 is best; is the scan in the unit of the voxel size?")
