"""A synthetic airborne scan of houses and trees on rolling ground."""

import numpy as np

from hypervox import io

GROUND = 2
VEGETATION = 5
BUILDING = 6
_PLOT = 16.0


def synthetic_scene(seed: int, side: float = 64.0, density: float = 12.0) -> io.PointCloud:
    """A synthetic airborne scan, for trials: houses (6) and trees (5) on rolling ground (2).

    It is a square of `side` metres with `density` points to the square metre, and the fields `intensity` and
    `classification`.
    """
    random = np.random.default_rng(seed)
    phases = random.uniform(0, 2 * np.pi, 2)

    def terrain(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return 1.5 * np.sin(x / 17 + phases[0]) + np.sin(y / 11 + x / 29 + phases[1])

    count = round(density * side**2)
    x, y = random.uniform(0, side, (2, count))
    z = terrain(x, y)
    codes = np.full(count, GROUND, np.uint8)
    brightness = np.full(count, 1100.0)
    # Each plot of land has a house or a few trees, and the two alternate so that any scene has both.
    plots = max(2, round(side / _PLOT))
    for column, row in np.ndindex(plots, plots):
        centre = (np.array([column, row]) + 0.5) * side / plots
        if (column + row + seed) % 2:
            middle = centre + random.uniform(-2, 2, 2)
            angle = random.uniform(0, np.pi)
            along = (x - middle[0]) * np.cos(angle) + (y - middle[1]) * np.sin(angle)
            across = (y - middle[1]) * np.cos(angle) - (x - middle[0]) * np.sin(angle)
            length, width = random.uniform(4, 7), random.uniform(3, 5)
            inset = np.minimum(length - np.abs(along), width - np.abs(across))
            roof = terrain(*middle) + random.uniform(3, 9) + random.choice([0, 0.5, 0.8]) * (width - np.abs(across))
            hit = inset > 0
            on_wall = np.where(inset < 0.25, random.random(count), 1)
            z[hit] += ((roof - z) * on_wall)[hit]
            codes[hit] = BUILDING
            brightness[hit] = random.uniform(800, 1400)
            continue
        for middle in centre + random.uniform(-7, 7, (4, 2)):
            radius = random.uniform(1.2, 4)
            depth = np.sqrt(np.maximum(radius**2 - (x - middle[0]) ** 2 - (y - middle[1]) ** 2, 0))
            crown = terrain(*middle) + radius * random.uniform(1.2, 2.5) + depth * random.triangular(-1, 1, 1, count)
            hit = (depth > 0) & (crown > z) & (random.random(count) < 0.75)  # some pulses pass through the leaves
            z[hit] = crown[hit]
            codes[hit] = VEGETATION
            brightness[hit] = random.uniform(600, 1100)
    xyz = np.column_stack([x, y, z + random.normal(0, 0.03, count)]).round(3)
    intensity = random.normal(brightness, 200).clip(1).astype(np.uint16)
    return io.PointCloud(xyz, {"intensity": intensity, "classification": codes})
