"""Synthetic vegetation, as layers that a pulse may hit on its way down."""

from collections.abc import Iterator

import numpy as np
from patterns import Plan


def layers(plan: Plan, cover: float, into_river: np.ndarray) -> Iterator[np.ndarray]:
    """For each layer, the height above the ground at which each pulse hits it, or 0.

    Woods take `cover` of the land, and trees often line the banks, where `into_river` is 0.
    """
    random = plan.random
    is_wooded = plan.patches(plan.between(40, 250), cover)
    tallest = plan.between(6, 35)
    stocking = np.where(is_wooded, random.uniform(0.5, 1), plan.between(0.005, 0.15))
    stocking = np.where(np.abs(into_river) < 8, np.maximum(stocking, random.uniform(0, 0.9)), stocking)
    opacity = random.uniform(0.55, 0.97)
    for storey in (1, 1, 0.8, 0.5):
        spacing = np.clip(tallest * storey * random.uniform(0.3, 0.6), 3, 14)
        yield _crowns(plan, spacing, tallest * storey, stocking, opacity)
    is_scrub = plan.patches(plan.between(20, 120), plan.between(0.03, 0.8)) | (is_wooded & plan.chance(0.6))
    stocking = np.where(is_scrub, plan.between(0.1, 1), plan.between(0.002, 0.05))
    for _ in range(2):
        yield _crowns(plan, plan.between(1.5, 6), plan.between(0.8, 4), stocking, random.uniform(0.4, 0.95))
    is_grown = plan.patches(plan.between(15, 100), plan.between(0.03, 0.7)) | (is_wooded & plan.chance(0.5))
    yield (is_grown & plan.each(random.uniform(0.1, 0.7))) * plan.between(0.2, 1.5) * random.random(len(plan))
    if plan.chance(0.4):  # a hedge
        is_hedge = (np.abs(plan.beside_a_line()) < plan.between(0.5, 2)) & plan.each(0.9)
        yield is_hedge * plan.between(1, 4) * (1 - 0.6 * random.random(len(plan)) ** 3)


def _crowns(plan: Plan, spacing: float, tallest: float, stocking: np.ndarray, opacity: float) -> np.ndarray:
    along, across, (present, size, tall, east, north) = plan.lattice(spacing)
    radius = spacing * (0.3 + 0.3 * size)
    slack = np.maximum(spacing - 2 * radius, 0)
    out = np.hypot(along + slack * (east - 0.5), across + slack * (north - 0.5)) / radius
    depth = plan.random.uniform(0.3, 0.8)
    outline = out ** plan.random.uniform(1, 3)  # from a cone to a dome
    within = plan.random.exponential(plan.between(0.04, 0.25), len(plan))
    height = tallest * (0.55 + 0.45 * tall) * (1 - depth * outline - within)
    return np.maximum(height, 0) * ((present < stocking) & (out < 1) & plan.each(opacity))
