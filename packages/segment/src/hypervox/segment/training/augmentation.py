"""What another survey may differ in: heading, terrain, density, noise and sensor. Lengths are in voxels."""

import numpy as np

from ..data.classes import IGNORED
from ..inputs.features import Features
from ..inputs.fields import INTENSITY
from ..inputs.grid import ALIGNMENT

_MAX_STRETCH = 0.15
_MAX_SLOPE = 0.6
_WAVELENGTHS = (40, 240)
_MAX_WAVE_SLOPE = 0.3
_LEAST_KEPT = 0.1
_MAX_JITTER = 0.08
_MAX_STRAYS = 25
_FIELD_SHIFT = 0.2
_UNRECORDED = 0.15


def augmented(
    positions: np.ndarray, encoded: np.ndarray, labels: np.ndarray, features: Features, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A crop's points, as another survey might have found them."""
    rows = thinned(labels, random)
    positions = moved(positions.take(rows, 0), random)
    positions[:, 2] += relief(positions, random)
    copied, places = strays(positions, random)
    encoded = encoded.take(np.concatenate([rows, rows[copied]]), 0)
    for field, span in features.spans:
        columns = encoded[:, span]
        if features.is_standardised(field):
            shift(columns, random)
        elif random.random() < _UNRECORDED:
            columns[:] = 0
        elif field.name == INTENSITY:  # another response curve
            columns[:] = np.copysign(np.abs(columns) ** 2 ** random.uniform(-1, 0.9), columns)
    return np.concatenate([positions, places]), encoded, np.concatenate([labels[rows], np.full(len(copied), IGNORED)])


def shift(columns: np.ndarray, random: np.random.Generator) -> None:
    """Offset each standardised column, in place."""
    columns += random.normal(0, _FIELD_SHIFT, (columns.shape[1],)).astype(np.float32)


def moved(positions: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Turn about the vertical, perhaps mirror, stretch, and shift against the grid."""
    angle = random.uniform(0, 2 * np.pi)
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


def thinned(labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """All the rows or, at times, a random share of them, so long as a label is left."""
    if random.random() < 0.35:
        kept = np.flatnonzero(random.random(len(labels)) < _LEAST_KEPT ** random.random())
        if (labels[kept] != IGNORED).any():
            return kept
    return np.arange(len(labels))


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
