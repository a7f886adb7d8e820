"""Coloured points, seen from above and in section."""

import numpy as np
from matplotlib.axes import Axes

MAX_POINTS = 200_000


def plan_and_section(plan: Axes, side: Axes, xyz: np.ndarray, tones: np.ndarray) -> None:
    west, east = _range_of(xyz[:, 0])
    south, north = _range_of(xyz[:, 1])
    middle = float(np.median(xyz[:, 1])) if len(xyz) else 0.0
    half = (north - south) / 40
    strip = np.abs(xyz[:, 1] - middle) <= half
    # Marks just wide enough to cover the plan, which is 380 printer's points across.
    narrow, wide = sorted((east - west, north - south))
    area = np.clip(2.5 * 380**2 * narrow / wide / max(len(xyz), 1), 1, 30)
    plan.scatter(xyz[:, 0], xyz[:, 1], area, tones, linewidths=0, rasterized=True)
    plan.axhspan(middle - half, middle + half, fill=False, linestyle=":", linewidth=0.8)
    plan.set(xlabel="x", ylabel="y", aspect="equal", xlim=(west, east), ylim=(south, north))
    low, high = _range_of(xyz[strip, 2])
    beyond = np.count_nonzero((xyz[strip, 2] < low) | (xyz[strip, 2] > high))
    side.scatter(xyz[strip, 0], xyz[strip, 2], max(area / 2, 1), tones[strip], linewidths=0, rasterized=True)
    side.set(xlabel="x", ylabel="z", xlim=(west, east), ylim=(low, high))
    side.set_title("section along the dotted strip" + (f" ({beyond:,} beyond the frame)" if beyond else ""), size=10)
    for axes in (plan, side):
        axes.ticklabel_format(useOffset=False, style="plain")
        axes.locator_params(axis="x", nbins=5)


def _range_of(values: np.ndarray) -> tuple[float, float]:
    """Limits that hold all the values but those far from the rest."""
    if len(values) == 0:
        return 0, 1
    low, high = np.quantile(values, [0.01, 0.99])
    near = values[(values >= low - (high - low) / 3) & (values <= high + (high - low) / 3)]
    low, high = (near.min(), near.max()) if len(near) else (values.min(), values.max())
    margin = (high - low) / 50 or 0.5
    return low - margin, high + margin
