"""Units of length, and how far apart a scan's points lie."""

import math
from typing import NamedTuple

import numpy as np

from hypervox import coords, io

from .._messages import warn

_FOOT = 0.3048
_SURVEY_FOOT = 1200 / 3937
_METRES = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    "cm": 0.01,
    "mm": 0.001,
    **dict.fromkeys(("ft", "foot", "feet"), _FOOT),
    **dict.fromkeys(("us-ft", "ftus", "us-foot", "us-feet", "us-survey-foot"), _SURVEY_FOOT),
}
_SCALE_STEP = 1.04
# A scale within about a tenth of 1 is left as it is, since training stretches its crops by more than that.
_IGNORED_STEPS = 2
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


class ScanUnits(NamedTuple):
    """What a scan's coordinates measure.

    Attributes:
        nominal: Metres in the horizontal unit by its name, such as 0.3048 for feet.
        ground: Metres on the ground in a unit of x, y and z. The last is negative if z is a depth.
    """

    nominal: float
    ground: tuple[float, float, float]

    @property
    def is_distorted(self) -> bool:
        """Whether more than the unit sets the scan apart from the ground: a projection's scale, or a depth axis."""
        return self.ground[:2] != (self.nominal, self.nominal) or self.ground[2] < 0


def units_of(cloud: io.PointCloud, given: str | float | None, name: str) -> ScanUnits | None:
    """By the CRS, or else as given, or else None. Pass a scan's first chunk, so that all its chunks share a grid."""
    metres = None if given is None else metres_in(given)
    try:
        stated = cloud.units
    except ValueError as error:
        stated = None
        if metres is None:
            warn(f"{name}: the unit is unknown ({error}); give `unit` if it is not the model's")
    ground = None if stated is None else cloud.ground_units()
    if stated is None or stated.horizontal is None or ground is None:
        return None if metres is None else ScanUnits(metres, (metres, metres, metres))
    nominal = stated.horizontal
    if metres is not None and not math.isclose(metres, nominal, rel_tol=1e-4):
        warn(f"{name}: `unit` is not used, since the CRS has a unit of {nominal:.6g} m")
    east, north = (nominal * _rounded_scale(length / nominal) for length in ground[:2])
    return ScanUnits(nominal, (east, north, ground[2]))


def _rounded_scale(scale: float) -> float:
    """In coarse steps, so that the tiles of one survey get the same, and so lie on one grid of voxels."""
    steps = round(math.log(scale, _SCALE_STEP))
    return _SCALE_STEP**steps if abs(steps) > _IGNORED_STEPS else 1.0


class Footprint:
    """The columns that points occupy, from which their spacing follows, and their least and greatest x and y."""

    def __init__(self) -> None:
        self.columns = np.empty((0, 2), np.int32)
        self.points = 0
        self.low = np.full(2, np.inf)
        self.high = np.full(2, -np.inf)

    def add(self, positions: np.ndarray) -> None:
        plan = positions.T[:2]
        self.low = np.minimum(self.low, [values.min(initial=np.inf) for values in plan])
        self.high = np.maximum(self.high, [values.max(initial=-np.inf) for values in plan])
        if len(self.columns) < _MAX_COLUMNS:  # by then the spacing is known well enough
            # Columns 2**32 apart count as one, which does no harm.
            x, y = (np.floor(values / _COLUMN_SIDE).astype(np.int64).astype(np.int32) for values in plan)
            is_new = np.ones(len(x), bool)  # in a scan's own order, most points share the column of the one before
            is_new[1:] = (x[1:] != x[:-1]) | (y[1:] != y[:-1])
            columns = np.concatenate([self.columns, np.column_stack([x[is_new], y[is_new]])])
            self.columns = columns[coords.unique(columns).index]
            self.points = self.points + len(positions)

    @property
    def spacing(self) -> float | None:
        """In voxels, and at most a column's side. None if the points are too few to tell."""
        return _COLUMN_SIDE * math.sqrt(len(self.columns) / self.points) if self.points >= _FEWEST_POINTS else None


def check_spacing(name: str, spacing: float | None, trained: tuple[float, float] | None, advice: str = "") -> None:
    """Warn of a spacing far from the training set's or, if that is unknown, of one that no voxel size suits."""
    low, high = (trained[0] / 2.5, trained[1] * 2.5) if trained else (0.01, _COLUMN_SIDE / 2)
    if spacing is None or low <= spacing <= high:
        return
    here = f"{name}: the points lie {'at least ' * (spacing > _COLUMN_SIDE / 2)}{spacing:.2g} voxels apart"
    if trained:
        usual = " to ".join(dict.fromkeys(f"{end:.2g}" for end in trained))
        warn(f"{here}, against {usual} in training, so the labels may be poor; {advice}")
    else:
        warn(f"{here}, where about 0.5 is best; is the scan in the unit of the voxel size?")
