"""Synthetic airborne surveys with what troubles a ground filter: steep and broken land, wide roofs, scrub and noise."""

import numpy as np
import plants
import structures
from landforms import bare_earth, crags
from patterns import Plan
from structures import GROUND, OTHER, VEGETATION, Surface

from hypervox import io

_PULSES = 22_000
# An echo from litter or grass below this height is as good as ground.
LITTER = 0.25
# A sensor cannot tell apart two echoes that are closer than this.
_DEAD_ZONE = 1.2


def synthetic_survey(seed: int) -> io.PointCloud:
    """A square of land in metres, with intensity, returns and the codes 1, 2, 5 and 6. False echoes have the code 1."""
    random = np.random.default_rng(seed)
    land = random.choice(["wild", "village", "city", "industry"], p=[0.36, 0.22, 0.32, 0.1])
    density = float(np.exp(np.interp(random.random(), [0, 0.15, 0.74, 1], np.log([0.06, 0.3, 2, 20]))))
    side = float(np.clip(np.sqrt(_PULSES / density), 60, 450))
    if land == "industry":
        side = max(side, random.uniform(80, 150))
        density = min(density, 3 * _PULSES / side**2)
    plan = _pulses(random, side, density)
    steepest = {"wild": 0.8, "village": 0.55, "city": 0.3, "industry": 0.1}[land]
    steepness = steepest * (random.uniform(0.25, 1) if plan.chance(0.65) else plan.between(0.01, 0.25))
    is_rocky = land == "wild" and plan.chance(0.45)
    surface = Surface.bare(bare_earth(plan, steepness) + (crags(plan) if is_rocky else 0))
    if land != "wild":
        _settle(plan, surface, land)
    is_wooded = land == "wild" and not (is_rocky and plan.chance(0.6))
    cover = random.uniform(0, 1.4) if is_wooded else plan.between(0.02, 0.6)
    rows, z, codes, numbers, counts = _echoes(plan, surface, cover)
    _add_false_echoes(plan, rows, z, codes, numbers == counts)
    xyz = np.column_stack([plan.x[rows], plan.y[rows], z])
    # Sparse surveys are flown higher, and are the less exact.
    error = plan.between(0.015, 0.07) * max(1, density**-0.3)
    xyz += random.normal(0, 1, xyz.shape) * (3 * error, 3 * error, error)
    if plan.chance(0.25):  # two strips overlap, and are not quite level with each other
        is_second = (np.abs(plan.beside_a_line()) < random.uniform(0.1, 0.6) * side) & plan.each(0.5)
        xyz[is_second[rows]] += random.normal(0, 1, 3) * (6 * error, 6 * error, 2 * error)
    intensity = _intensity(plan, rows, codes, counts)
    fields = {"intensity": intensity, "return_number": numbers, "number_of_returns": counts, "classification": codes}
    if plan.chance(0.25):
        fields = {name: values if values is codes else 0 * values for name, values in fields.items()}
    cloud = io.PointCloud(xyz.round(2), fields)
    return cloud[_banks(plan)[rows] < 0] if plan.chance(0.15) else cloud  # a gap between strips


def lone_hall(seed: int, walls: bool = False) -> io.PointCloud:
    """A flat roof on a paved plain that is only a little wider, densely scanned. Its `walls` may give echoes too."""
    random = np.random.default_rng(seed)
    halves = random.uniform(12, 50) * random.uniform(0.8, 1, 2)
    side = 2 * halves.max() + random.uniform(20, 45)
    plan = random.uniform(-side / 2, side / 2, (round(min(random.uniform(3, 20), 90_000 / side**2) * side**2), 2))
    is_roof = (np.abs(plan) < halves).all(1)
    z = random.normal(random.uniform(3, 14) * is_roof, random.uniform(0.01, 0.05))
    if walls:
        count = round(8 * halves.mean() * z.max() * random.uniform(0.5, 6))
        places = random.permuted(np.column_stack([random.uniform(-1, 1, count), random.choice([-1, 1], count)]), axis=1)
        plan = np.concatenate([plan, places * halves])
        is_roof = np.concatenate([is_roof, np.ones(count, bool)])
        z = np.concatenate([z, random.uniform(LITTER, z.max(), count)])
    ones = np.ones(len(z), np.uint8)
    fields = {"intensity": random.normal(1000, 150, len(z)).clip(1), "return_number": ones, "number_of_returns": ones}
    codes = np.where(is_roof, structures.BUILDING, GROUND).astype(np.uint8)
    return io.PointCloud(np.column_stack([plan, z]).round(2), {**fields, "classification": codes})


def _banks(plan: Plan) -> np.ndarray:
    """How far each place lies inside a winding band. It is negative outside."""
    return plan.between(4, max(8, 0.12 * plan.side)) - np.abs(plan.beside_a_line())


def _pulses(random: np.random.Generator, side: float, density: float) -> Plan:
    """Scattered or in scan lines, perhaps denser where strips overlap, and perhaps with water that gives no echo."""
    x, y = random.uniform(-side / 2, side / 2, (2, round(density * side**2)))
    if random.random() < 0.6:
        gap = random.uniform(1, 2) / density**0.5
        lines = round(side / gap)
        steps = np.arange(len(x)) / len(x) * lines
        x = (steps % 1 - 0.5) * side + random.normal(0, 0.1 / density**0.5, len(x))
        y = (np.floor(steps) / lines - 0.5) * side + random.normal(0, 0.1 * gap, len(x))
    plan = Plan(x.astype(np.float32), y.astype(np.float32), side, random)
    kept = np.ones(len(plan), bool)
    if plan.chance(0.3):
        kept &= (plan.beside_a_line() > 0) | plan.each(random.uniform(0.3, 0.7))
    if plan.chance(0.3):
        kept &= ~plan.patches(side / 2, random.uniform(0.02, 0.25))
    return Plan(plan.x[kept], plan.y[kept], side, random)


def _settle(plan: Plan, surface: Surface, land: str) -> None:
    if plan.chance(0.2):
        structures.build_bridge(plan, surface)
    if land == "industry":
        structures.build_hall(plan, surface)
    if land == "village":
        structures.build_town(plan, surface, plan.between(14, 36), plan.random.uniform(0.2, 0.9), plan.between(3, 10))
    elif land == "city" or plan.chance(0.5):
        structures.build_town(plan, surface, plan.between(24, 120), plan.random.uniform(0.5, 1), plan.between(6, 26))
    structures.add_clutter(plan, surface)


def _echoes(plan: Plan, surface: Surface, cover: float) -> tuple[np.ndarray, ...]:
    """Each echo's pulse, height, code, return number, and the number of its pulse's returns."""
    into_river = _banks(plan) if plan.chance(0.35) else np.full(len(plan), -np.inf)
    hits = -np.sort(-np.stack(list(plants.layers(plan, cover, into_river))), axis=0)
    if plan.chance(0.35):  # pasture, rock or paving
        hits *= plan.patches(plan.between(20, 150), plan.between(0.01, 0.3)) | (into_river > -10)
    hard = surface.z - surface.ground
    hits = np.concatenate([np.where((hits > hard) & (surface.inset < 2), hits, np.nan), hard[None]])
    # Water gives no echo, so a pulse's last may come from a crown that hangs over it.
    is_over_water = (into_river > 0) & (hard == 0)
    hits[is_over_water & ((hits < 2) | (into_river > 8))] = np.nan
    through = plan.random.uniform(0.15, 0.85) * plan.chance(0.85)
    is_echo = np.zeros(hits.shape, bool)
    ceiling = np.full(len(plan), np.inf)
    for layer, heights in enumerate(hits):
        is_echo[layer] = heights < ceiling
        ceiling = np.where(is_echo[layer], np.where(plan.each(through), heights - _DEAD_ZONE, -np.inf), ceiling)
    numbers = is_echo.cumsum(0)
    if plan.chance(0.3):  # older sensors record only the first echo and the last
        is_echo &= (numbers == 1) | (numbers == numbers[-1])
        numbers = is_echo.cumsum(0)
    layer, rows = np.nonzero(is_echo)
    heights = hits[layer, rows]
    codes = np.where(layer == len(hits) - 1, surface.codes[rows], np.where(heights > LITTER, VEGETATION, GROUND))
    codes = np.where((codes == GROUND) & (hard[rows] > 0), surface.codes[rows], codes).astype(np.uint8)
    return rows, surface.ground[rows] + heights, codes, numbers[layer, rows], numbers[-1, rows]


def _add_false_echoes(plan: Plan, rows: np.ndarray, z: np.ndarray, codes: np.ndarray, is_last: np.ndarray) -> None:
    """Move some echoes underground, singly or in clumps, as a pulse that bounces on its way does."""
    random = plan.random
    drop = np.zeros(len(plan))
    if plan.chance(0.5):
        drop += plan.each(plan.between(5e-4, 1.5e-2)) * 40 ** random.random(len(plan))
    for _ in range(random.integers(1, 6) * plan.chance(0.3)):
        along, across = (axis + random.uniform(-0.4, 0.4) * plan.side for axis in plan.axes())
        is_inside = np.hypot(along / plan.between(1, 14), across / plan.between(1, 6)) < 1
        scatter = 1 + plan.between(0.03, 0.3) * random.uniform(-1, 1, len(plan))
        drop += (is_inside & plan.each(plan.between(0.15, 0.9))) * plan.between(3, 40) * scatter
    is_false = (drop[rows] > 0) & is_last & (codes == GROUND)
    z[is_false] -= drop[rows[is_false]]
    codes[is_false] = OTHER


def _intensity(plan: Plan, rows: np.ndarray, codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """It says little of the class, since materials and sensors differ so much."""
    random = plan.random
    of_code = random.normal([0, -0.1, 0, 0, 0, -0.25, -0.1], 0.3)
    of_place = plan.between(0.05, 0.4) * np.sign(plan.waves(plan.between(10, 60)))
    logs = of_code[codes] + of_place[rows] * random.normal(0, 1, 7)[codes]
    logs += random.normal(0, plan.between(0.08, 0.4), len(rows)) - (counts > 1) * random.exponential(0.7, len(rows))
    return (1000 * np.exp(logs)).clip(1, 65535).astype(np.uint16)
