"""Synthetic bare earth: plains, hills and ridges, broken by cliffs, banks, ditches and terraces."""

import numpy as np
from patterns import Plan


def bare_earth(plan: Plan, steepness: float) -> np.ndarray:
    """The ground's height at each place. `steepness` is a typical slope."""
    z = steepness * plan.random.random() * plan.axes()[0]
    slope = steepness * plan.random.uniform(0.3, 0.8)
    decay = plan.random.uniform(0.55, 0.9)
    for length in (320, 160, 80, 40, 20, 10, 5):
        field = plan.waves(length)
        if plan.chance(0.3):  # sharp ridges, or gullies
            field = np.abs(field) * float(plan.random.choice([-1.2, 1.2]))
        z += slope * length / (2 * np.pi) * field
        slope *= decay
    z += plan.between(0.01, 0.15) * plan.waves(plan.between(4, 15)) * plan.patches(100, plan.random.uniform(0, 1.5))
    if steepness > 0.08 and plan.chance(0.3):
        z = _terraced(plan, z)
    for _ in range(plan.random.integers(4)):
        z += (_scarp, _bank, _bank, _mounds)[plan.random.integers(4)](plan)
    return z


def crags(plan: Plan) -> np.ndarray:
    """What to add to the ground for outcrops: broken rock on a rise, or along the face of a bluff."""
    rock = np.zeros(len(plan))
    slope = plan.between(0.25, 1.1)
    for length in (40, 20, 10, 5):
        rock += slope * length / (2 * np.pi) * (0.8 - np.abs(plan.waves(length)))
    if plan.chance(0.5):
        return rock * np.clip(plan.waves(plan.between(60, 200)) + plan.random.uniform(-1, 0.5), 0, 1)
    height = plan.between(5, 50)
    across = plan.beside_a_line() * plan.between(0.7, 3) / height
    return height * np.clip(across, -0.5, 0.5) + rock * np.clip(2 - 2 * np.abs(across), 0, 1)


def _terraced(plan: Plan, z: np.ndarray) -> np.ndarray:
    step = plan.between(1, 6)
    riser = plan.between(0.03, 0.6)
    levels = z / step
    stepped = (np.floor(levels) + np.clip((levels % 1 - 0.5) / riser + 0.5, 0, 1)) * step
    return z + (stepped - z) * np.clip(plan.waves(200) + 0.7, 0, 1)


def _scarp(plan: Plan) -> np.ndarray:
    """A bluff, a quarry's face or a retaining wall."""
    height = plan.between(1, 20)
    width = height / plan.between(0.5, 10)
    return height * np.clip(plan.beside_a_line() / width, 0, 1) * np.clip(1 + 0.4 * plan.waves(200), 0, 2)


def _bank(plan: Plan) -> np.ndarray:
    """A dyke or an embankment, or else a ditch or a cutting."""
    height = plan.between(0.5, 8)
    flank = height / plan.between(0.35, 1.2 if plan.chance(0.8) else 4)
    top = plan.between(0.5, 12)
    profile = np.clip((top + flank - np.abs(plan.beside_a_line())) / flank, 0, 1)
    return height * profile * float(plan.random.choice([-1, 1]))


def _mounds(plan: Plan) -> np.ndarray:
    """Knolls and heaps, or else hollows."""
    spacing = plan.between(15, 100)
    along, across, (present, size, tall, _, _) = plan.lattice(spacing)
    radius = spacing * (0.2 + 0.3 * size)
    profile = np.clip(1 - np.hypot(along, across) / radius, 0, plan.random.uniform(0.6, 1))
    sign = 1 if plan.chance(0.7) else -1
    return sign * (present < 0.25) * radius * (0.1 + 0.6 * tall) * profile
