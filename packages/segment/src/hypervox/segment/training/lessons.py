"""What a few tiles seldom hold, and a terrain cannot survive: wide roofs and false echoes. Lengths are in voxels."""

from typing import NamedTuple

import numpy as np

from ..data.classes import IGNORED, LAS_FIELD, Classes, kinds_of
from ..inputs.terrain import CONTEXT_SIDE
from .patches import Sample

_GROUND = 2
_BUILDING = 6
# The codes that suit a false echo, the best first: low noise, and unclassified.
_FOR_NOISE = (7, 1)
# An echo that is nearer than this to the ground might be the ground.
_CLEARANCE = 3
_HALL_SIDES = (30, 220)
_HALL_HEIGHTS = (5, 40)
_APRONS = (20, 100)
_LEVEL_GROUND = 4
_NO_HALL = 0.3
_MAX_JITTER = 0.1


def ground_class(classes: Classes) -> int | None:
    """The number of the class that has LAS's code for the ground, if there is one."""
    if classes.field != LAS_FIELD:
        return None
    return next((number for number, codes in enumerate(classes.codes) if _GROUND in codes), None)


class Roles(NamedTuple):
    """The kinds that made-up points get. Only LAS's codes say which class is the ground.

    Attributes:
        ground: The kind of the code 2, or None if the model has none.
        roof: The kind for a roof, or None if no class suits.
        noise: The kind for a false echo. Without a class that suits, it is the first that is not the ground's.
    """

    ground: int | None = None
    roof: int | None = None
    noise: int = IGNORED

    @classmethod
    def of(cls, classes: Classes) -> "Roles":
        if ground_class(classes) is None:
            return cls()

        def kinds_above_ground(*codes: int) -> list[int]:
            numbers = classes.indices(np.array([_GROUND, *codes]))
            kinds = kinds_of(classes, np.array(codes))
            return kinds[(numbers[1:] != numbers[0]) & (kinds != IGNORED)].tolist()

        ground = int(kinds_of(classes, np.array([_GROUND]))[0])
        roof = next(iter(kinds_above_ground(_BUILDING)), None)
        return cls(ground, roof, kinds_above_ground(*_FOR_NOISE, *classes.listed)[0])


def with_strays(sample: Sample, copied: np.ndarray, places: np.ndarray, roles: Roles) -> Sample:
    """Add copies of some rows, at other places. Those that lie clearly under the ground are noise.

    The rest get no label, since a lone echo in the air may as well be a twig.
    """
    positions, encoded, kinds, context = sample
    is_noise = (kinds[copied] == roles.ground) & (positions[copied, 2] - places[:, 2] > _CLEARANCE)
    return Sample(
        np.concatenate([positions, places]),
        np.concatenate([encoded, encoded[copied]]),
        np.concatenate([kinds, np.where(is_noise, roles.noise, IGNORED)]),
        context,
    )


def ground_range(sample: Sample, roles: Roles) -> float:
    """How far the crop's highest ground lies above its lowest, or 0 if it has none."""
    heights = sample.positions[sample.kinds == roles.ground, 2]
    return float(np.ptp(heights)) if len(heights) else 0.0


def with_hall(sample: Sample, roles: Roles, random: np.random.Generator) -> Sample | None:
    """The crop's ground on an empty plain, mostly with a flat roof that has no walls. None unless it is level.

    The roof is the ground, lifted, and the crop is as often off it as on it. So only the wide view tells them apart.
    """
    positions, encoded, kinds, _ = sample
    is_ground = kinds == roles.ground
    if roles.roof is None or is_ground.mean() < 0.2 or ground_range(sample, roles) > _LEVEL_GROUND:
        return None
    centre = positions[is_ground].mean(0)
    halves = random.uniform(*_HALL_SIDES) / 2 * random.uniform(0.7, 1, 2)
    middle = centre[:2] + (halves + _APRONS[0] / 2) * random.uniform(-1, 1, 2)
    height = np.exp(random.uniform(*np.log(_HALL_HEIGHTS))) * (random.random() > _NO_HALL)
    axes = (
        np.arange(-half - random.uniform(*_APRONS), half + random.uniform(*_APRONS), CONTEXT_SIDE) for half in halves
    )
    plain = np.stack([axis.ravel() for axis in np.meshgrid(*axes, [0.0])], 1) + np.append(middle, centre[2])

    def is_under_roof(places: np.ndarray) -> np.ndarray:
        return (np.abs(places[:, 0] - middle[0]) < halves[0]) & (np.abs(places[:, 1] - middle[1]) < halves[1])

    plain[:, 2] += height * is_under_roof(plain)
    lifted = positions[is_ground]
    is_roof = is_under_roof(lifted) & (height > 0)
    lifted[:, 2] += height * is_roof + random.normal(0, random.uniform(0, _MAX_JITTER), len(lifted))
    return Sample(lifted, encoded[is_ground], np.where(is_roof, roles.roof, kinds[is_ground]), plain)
