"""Synthetic buildings, bridges, cars and walls, as the hard surface that a pulse ends on."""

from dataclasses import dataclass

import numpy as np
from patterns import Plan

OTHER = 1
GROUND = 2
VEGETATION = 5
BUILDING = 6


@dataclass
class Surface:
    """At each place: the ground's height, the height and code of the hard surface, and how far inside a building."""

    ground: np.ndarray
    z: np.ndarray
    codes: np.ndarray
    inset: np.ndarray

    @classmethod
    def bare(cls, ground: np.ndarray) -> "Surface":
        return cls(ground, ground.copy(), np.full(len(ground), GROUND, np.uint8), np.zeros(len(ground)))

    def lower(self, rows: np.ndarray, depth: np.ndarray | float) -> None:
        self.ground[rows] -= depth
        self.z[rows] -= depth

    def cover(self, rows: np.ndarray, z: np.ndarray, code: int) -> None:
        """Put a thing at these rows, wherever it stands clear of what is there."""
        is_clear = z > self.z[rows] + 0.2
        self.z[rows[is_clear]] = z[is_clear]
        self.codes[rows[is_clear]] = code


def build_town(plan: Plan, surface: Surface, plot: float, share: float, height: float) -> None:
    """Buildings of about this height, on this share of a grid of plots."""
    random = plan.random
    along, across = (axis + random.uniform(0, plot) for axis in plan.axes())
    plots = np.floor(along / plot) * 1000 + np.floor(across / plot)
    order = np.argsort(plots, kind="stable")
    is_zoned = plan.patches(250, random.uniform(0.4, 1.5))
    walls = 0 if plan.chance(0.5) else random.uniform(0.05, 0.4)
    for rows in np.split(order, np.flatnonzero(np.diff(plots[order])) + 1):
        if is_zoned[rows[0]] and plan.chance(share):
            places = np.stack([along[rows], across[rows]]) % plot - plot / 2
            halves = plot / 2 * random.uniform(0.35 if plot < 40 else 0.6, 0.97, 2)
            places += ((plot / 2 - halves) * random.uniform(-1, 1, 2))[:, None]
            _build(plan, surface, rows, places, halves, height * plan.between(0.6, 1.5), walls)


def build_hall(plan: Plan, surface: Surface) -> None:
    """One building up to 110 m across, anywhere in the square."""
    random = plan.random
    places = np.stack(plan.axes()) + random.uniform(-0.25, 0.25, (2, 1)) * plan.side
    halves = np.minimum(random.uniform(15, 55) * random.uniform(0.7, 1, 2), plan.side / 2 - 12)
    walls = 0 if plan.chance(0.6) else 0.2
    _build(plan, surface, np.arange(len(plan)), places, halves, plan.between(3, 22), walls)


def _inset(places: np.ndarray, halves: np.ndarray) -> np.ndarray:
    return (halves[:, None] - np.abs(places)).min(0)


def _build(
    plan: Plan, surface: Surface, rows: np.ndarray, places: np.ndarray, halves: np.ndarray, height: float, walls: float
) -> None:
    """A building of a few wings, perhaps round a yard. Pulses within `walls` of its edge hit a wall."""
    random = plan.random
    inset = _inset(places, halves)
    if not (inset > 0).any():
        return
    level = np.median(surface.ground[rows[inset > 0]])
    if halves.max() > 15 or plan.chance(0.5):  # the site is levelled, by cutting and filling
        slack = np.maximum(-inset - random.uniform(0, 6), 0) * plan.between(0.5, 5)
        levelled = np.clip(surface.ground[rows], level - slack, level + slack)
        surface.ground[rows] += np.clip(levelled - surface.ground[rows], -4, 4)
        surface.z[rows] = np.where(surface.codes[rows] == GROUND, surface.ground[rows], surface.z[rows])
    yard = -np.inf
    if halves.min() > 14 and plan.chance(0.5):
        yard = _inset(places, np.maximum(halves - random.uniform(9, 22), 4))
        if plan.chance(0.3):
            surface.lower(rows[yard > 0], random.uniform(1, 6))
    wings = random.integers(1, 5 if halves.max() < 20 else 9)
    for wing in range(wings):
        own = halves * (random.uniform(0.3, 1, 2) if wing or (wings > 1 and plan.chance(0.5)) else 1)
        if wing and halves.max() > 20 and plan.chance(0.6):  # a long range
            own[random.integers(2)] = min(random.uniform(5, 12), halves.min())
        shifted = places + ((halves - own) * random.choice([-1, 1, random.uniform(-1, 1)], 2))[:, None]
        is_annex = wing and plan.chance(0.25)
        inset = _inset(shifted, own) if is_annex else np.minimum(_inset(shifted, own), -yard)
        inside = np.flatnonzero(inset > 0)
        eaves = level + max(2.2, plan.between(2.5, 6) if is_annex else height * plan.between(0.6, 1.3))
        roof = eaves + _roof(plan, shifted[:, inside], own, inset[inside])
        drop = (roof - surface.z[rows[inside]]) * random.random(len(inside)) * (inset[inside] < walls)
        surface.cover(rows[inside], roof - np.maximum(drop, 0), BUILDING)
        surface.inset[rows] = np.maximum(surface.inset[rows], inset)


def _roof(plan: Plan, places: np.ndarray, halves: np.ndarray, inset: np.ndarray) -> np.ndarray:
    """The height above the eaves."""
    short = halves.argmin()
    pitch = min(plan.random.uniform(0.2, 1.1), 6 / halves[short])
    form = plan.random.choice(["flat", "gabled", "hipped", "ridged"], p=[0.4, 0.35, 0.15, 0.1])
    if form == "gabled":
        return pitch * (halves[short] - np.abs(places[short]))
    if form == "hipped":
        return pitch * inset
    if form == "ridged":
        span = plan.between(5, 20)
        return np.abs(places[short] % span - span / 2) * plan.between(0.1, 0.6)
    parapet = (inset < 0.4) * plan.random.uniform(0, 0.8) * plan.chance(0.4)
    plant = (np.sin(places[0] / 2.1) * np.sin(places[1] / 2.9) > 0.9) * plan.between(0.4, 3) * plan.chance(0.4)
    return parapet + plant + plan.random.uniform(0, 0.03) * plan.chance(0.5) * inset


def build_bridge(plan: Plan, surface: Surface) -> None:
    """A deck that spans a cutting, level with the ground at both ends."""
    along, across = (axis + plan.random.uniform(-0.3, 0.3) * plan.side for axis in plan.axes())
    half = plan.between(6, 30)
    cutting = plan.random.uniform(4, 9) * np.clip((half - np.abs(along)) / min(half, plan.between(1, 12)), 0, 1)
    rows = np.flatnonzero((np.abs(across) < plan.between(2, 9)) & (cutting > 0))
    deck = surface.ground[rows]
    surface.lower(np.arange(len(plan)), cutting)
    surface.cover(rows, deck, OTHER)


def add_clutter(plan: Plan, surface: Surface) -> None:
    """Cars, lorries and walls."""
    is_open = surface.codes == GROUND
    for spacing, length, width, height in ((6, 2.2, 0.9, 1.5), (20, 5, 1.25, 3)):
        along, across, (present, size, _, _, _) = plan.lattice(spacing)
        is_parked = (present < plan.between(0.02, 0.4)) & plan.patches(60, 0.3) & is_open
        rows = np.flatnonzero(is_parked & (np.abs(along) < length) & (np.abs(across) < width))
        top = height * (0.9 + 0.3 * size[rows]) * np.where(np.abs(along[rows]) < 0.6 * length, 1, 0.65)
        surface.cover(rows, surface.ground[rows] + top, OTHER)
    for _ in range(plan.random.integers(4)):
        rows = np.flatnonzero((np.abs(plan.beside_a_line()) < 0.2) & is_open)
        top = plan.between(0.8, 2.5) * np.minimum(plan.random.uniform(0.2, 2, len(rows)), 1)
        surface.cover(rows, surface.ground[rows] + top, OTHER)
