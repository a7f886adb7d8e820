"""What another survey may differ in: heading, terrain, density, noise and sensor. Lengths are in voxels."""

import numpy as np

from ..data.classes import IGNORED
from ..inputs.features import Features
from ..inputs.fields import INTENSITY
from ..inputs.grid import ALIGNMENT
from ..inputs.terrain import CONTEXT_SIDE
from .lessons import Roles, with_strays
from .patches import Sample

_MAX_STRETCH = 0.15
_MAX_SLOPE = 0.6
_WAVELENGTHS = (40, 240)
_MAX_WAVE_SLOPE = 0.3
_MAX_JITTER = 0.08
_MAX_STRAYS = 25
_FIELD_SHIFT = 0.2
_UNRECORDED = 0.15
_BARE = 0.1
_SQUARE = 0.3
# Points to a square voxel. With voxels of 0.5 m, that is 0.06 to a square metre.
_LEAST_DENSITY = 0.015


def augmented(
    sample: Sample, share: float, features: Features, roles: Roles, random: np.random.Generator, *, hilly: bool = True
) -> Sample:
    """A crop and its context, as another survey with this `share` of the points might have found them."""
    near, encoded, kinds, context = _thinned(sample, share, random)
    # A tile's edges mostly run along the grid.
    positions = moved(np.concatenate([near, context]), random, square=random.random() < _SQUARE)
    if hilly:
        positions[:, 2] += relief(positions, random) + breaks(positions, random)
    near, context = np.split(positions, [len(near)])
    copied, places = strays(near, random)
    if len(copied) and len(context):
        context = np.concatenate([context, *(strays(context, random)[1] for _ in range(8))])
    sample = with_strays(Sample(near, encoded, kinds, context), copied, places, roles)
    change_sensor(sample.features, features, random)
    if random.random() < _BARE:
        _forget_sensor(sample.features, features, random)
    return sample


def _thinned(sample: Sample, share: float, random: np.random.Generator) -> Sample:
    positions, encoded, kinds, context = sample
    if share == 1:
        return sample
    density = len(positions) / (np.ptp(positions[:, 0]) * np.ptp(positions[:, 1]) + 1)
    share = max(share, _LEAST_DENSITY / density)
    rows = np.flatnonzero(random.random(len(kinds)) < share)
    if (kinds[rows] == IGNORED).all():
        return sample
    # A point of the context stands for all those of its column.
    is_left = random.random(len(context)) < share * max(1, density * CONTEXT_SIDE**2)
    return Sample(positions.take(rows, 0), encoded.take(rows, 0), kinds[rows], context[is_left])


def _forget_sensor(encoded: np.ndarray, features: Features, random: np.random.Generator) -> None:
    """Leave neither intensity nor returns, in place. Some files fill the return numbers with a constant."""
    for field, span in features.spans:
        if not features.is_standardised(field):
            encoded[:, span] = 2 * (random.random(span.stop - span.start) < 0.15)


def change_sensor(encoded: np.ndarray, features: Features, random: np.random.Generator) -> None:
    """Change each field as another sensor would, in place."""
    for field, span in features.spans:
        columns = encoded[:, span]
        if features.is_standardised(field):
            shift(columns, random)
        elif random.random() < _UNRECORDED:
            columns[:] = 0
        elif field.name == INTENSITY:  # another response curve
            columns[:] = np.copysign(np.abs(columns) ** 2 ** random.uniform(-1, 0.9), columns)


def shift(columns: np.ndarray, random: np.random.Generator) -> None:
    """Offset each standardised column, in place."""
    columns += random.normal(0, _FIELD_SHIFT, (columns.shape[1],)).astype(np.float32)


def moved(positions: np.ndarray, random: np.random.Generator, square: bool = False) -> np.ndarray:
    """Turn about the vertical, by quarter turns if `square`; perhaps mirror, stretch, and shift against the grid."""
    angle = random.integers(4) * np.pi / 2 if square else random.uniform(0, 2 * np.pi)
    mirror = random.choice([-1, 1])
    across, upward = 1 + random.uniform(-_MAX_STRETCH, _MAX_STRETCH, 2)
    cos, sin = across * np.cos(angle), across * np.sin(angle)
    # Not a matrix product, whose BLAS threads would compete with torch's.
    x, y, z = (positions - positions[0]).T
    shift = random.uniform(0, ALIGNMENT, 3)
    return np.stack([mirror * (cos * x - sin * y), sin * x + cos * y, upward * z], axis=1) + shift


def relief(positions: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """What to add to each height: often a slope and waves, which leave walls upright, and at times ranging noise."""
    x, y = positions[:, :2].T.astype(np.float32)

    def along_a_heading() -> np.ndarray:
        angle = random.uniform(0, 2 * np.pi)
        return float(np.cos(angle)) * x + float(np.sin(angle)) * y

    rise = np.zeros(len(x), np.float32)
    if random.random() < 0.5:
        rise += random.uniform(0, _MAX_SLOPE) * along_a_heading()
    for _ in range(2 * (random.random() < 0.5)):
        radius = float(np.exp(random.uniform(*np.log(_WAVELENGTHS)))) / (2 * np.pi)
        rise += random.uniform(0, _MAX_WAVE_SLOPE) * radius * np.sin(along_a_heading() / radius + random.uniform(0, 7))
    if random.random() < 0.1:
        rise += random.uniform(0, _MAX_JITTER) * random.standard_normal(len(x), np.float32)
    return rise


def breaks(positions: np.ndarray, random: np.random.Generator) -> np.ndarray | float:
    """At times, what to add to each height to make a scarp, a ridge or a valley along a line near the origin."""
    if random.random() > 0.2:
        return 0.0
    angle = random.uniform(0, 2 * np.pi)
    beside = np.cos(angle) * positions[:, 0] + np.sin(angle) * positions[:, 1] + random.normal(0, 30)
    if random.random() < 0.5:
        return np.clip(beside * random.uniform(0.5, 2.5), 0, random.uniform(2, 30))
    return random.uniform(-_MAX_SLOPE, _MAX_SLOPE / 2) * np.hypot(beside, random.uniform(0, 10))


def strays(positions: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """At times, false returns below and above some points, singly or in clumps: those points' rows, and the places."""
    count = int(random.integers(1, _MAX_STRAYS)) if random.random() < 0.3 else 0
    rows = random.integers(len(positions), size=count)
    places = positions[rows]
    places[:, 2] += np.where(random.random(count) < 0.75, -1, 3) * np.exp(random.uniform(np.log(2), np.log(60), count))
    copies = np.where(random.random(count) < 0.1, random.integers(2, 20, count), 1)
    rows = rows.repeat(copies)
    places = places.repeat(copies, axis=0)
    return rows, places + random.normal(0, 1, places.shape)
