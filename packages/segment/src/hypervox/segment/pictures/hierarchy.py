"""The picture of a hierarchy: its points, coloured by their node in each level."""

import os

import numpy as np
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure

from hypervox import io

from .panels import MAX_POINTS, plan_and_section
from .style import plain_text, save

_MOST_PANELS = 4


@plain_text
def draw_hierarchy(
    path: str | os.PathLike[str], hierarchy: io.Hierarchy, *, title: str = "", overwrite: bool = False
) -> None:
    """Draw up to four levels above the finest, in plan and in section, from a sample of 200,000 of its nodes.

    Args:
        path: The PNG, JPEG, PDF or SVG file to write.
        hierarchy: Its finest level needs `(N, 3)` `pos`, to which any `pos_offset` is added.
        title: What to write above it.
        overwrite: Replace the file if it exists.
    """
    levels = hierarchy.numpy().levels[: 1 + _MOST_PANELS]
    random = np.random.default_rng(0)
    if len(levels) < 2 or np.shape(levels[0].attributes.get("pos", ()))[1:] != (3,):
        raise ValueError("to be drawn, a hierarchy needs two levels or more, and (N, 3) `pos` in the finest")
    xyz = levels[0]["pos"] + levels[0].metadata.get("pos_offset", np.zeros(3))
    nodes = random.permutation(np.flatnonzero(np.isfinite(xyz).all(1)))[:MAX_POINTS]
    nodes = nodes[np.argsort(xyz[nodes, 2])]
    xyz = xyz[nodes]
    figure = Figure(figsize=(6 * (len(levels) - 1), 8.5), layout="constrained")
    axes = figure.subplots(2, len(levels) - 1, squeeze=False, height_ratios=[2.6, 1])
    for number, (plan, side) in enumerate(axes.T, 1):
        nodes = levels[number - 1].parent[nodes]
        count = len(levels[number])
        colours = hsv_to_rgb(random.uniform([0, 0.35, 0.55], [1, 0.9, 1], (count, 3)))
        plan_and_section(plan, side, xyz, colours[nodes])
        plan.set_title(f"level {hierarchy.first_level + number}: {count:,} superpoints")
    figure.suptitle(title)
    save(figure, path, overwrite)
