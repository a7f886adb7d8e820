"""Pictures of labelled scans and of confusion matrices."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from hypervox import io

from ._classes import IGNORED
from ._scores import Scores

_MAX_POINTS = 200_000
_MAX_NAMED = 40
_GREY = "#d0d0d0"
_CUSTOMARY = {"ground": "#c9a66b", "vegetation": "#1b7f4b", "building": "#c8402f", "water": "#3f8fd2"}
_OTHERS = ("#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#ee7733", "#332288", "#44aa99", "#663311")
# Names are the user's, and a dollar sign in one is not mathematics.
_plain_text = matplotlib.rc_context({"text.parse_math": False, "text.usetex": False})


class Preview:
    """An even sample, of bounded size, of the points that pass by."""

    def __init__(self) -> None:
        self._rows = np.empty((0, 5))
        self._share, self._random = 1.0, np.random.default_rng(0)

    def add(self, xyz: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> None:
        taken = (predicted != IGNORED) & (self._random.random(len(xyz)) < self._share)
        self._rows = np.concatenate([self._rows, np.column_stack([xyz[taken], truth[taken], predicted[taken]])])
        if (kept := _MAX_POINTS / max(len(self._rows), 1)) < 1:
            self._rows, self._share = self._rows[self._random.random(len(self._rows)) < kept], self._share * kept

    @_plain_text
    def draw(self, path: Path, title: str, names: Sequence[str]) -> None:
        """The prediction from above and in section, beside the truth if there is any."""
        rows = self._rows[np.argsort(self._rows[:, 2])]
        xyz = rows[:, :3] - (rows[:, :3].min(0) if len(rows) else 0)
        truth, predicted = rows[:, 3:].T.astype(int)
        panels = {"truth": truth} if (truth != IGNORED).any() else {}
        panels["prediction"] = predicted
        colours = _colours(names)
        extent = np.maximum(xyz.max(0, initial=0), 1e-9)
        middle, half = float(np.median(xyz[:, 1])) if len(xyz) else 0.0, extent[1] / 20
        section = np.abs(xyz[:, 1] - middle) <= half
        # Marks just wide enough to cover the plan, which is 400 printer's points across.
        area = np.clip(3 * 400**2 * extent[:2].min() / extent[:2].max() / max(len(xyz), 1), 1, 30)
        shade = 0.8 + 0.2 * np.linspace(0, 1, len(xyz))[:, None]

        figure = Figure(figsize=(6.5 * len(panels), 9), layout="constrained")
        axes = figure.subplots(2, len(panels), squeeze=False, height_ratios=[3, 1])
        for (plan, side), (name, classes) in zip(axes.T, panels.items(), strict=True):
            plan.scatter(*xyz[:, :2].T, area, colours[classes] * shade, linewidths=0, rasterized=True)
            plan.axhspan(middle - half, middle + half, fill=False, linestyle=":", linewidth=0.8)
            plan.set(title=name, xlabel="x", ylabel="y", aspect="equal")
            side.scatter(*xyz[section, ::2].T, area / 2, colours[classes[section]], linewidths=0, rasterized=True)
            side.set(title="section along the dotted strip", xlabel="x", ylabel="z", aspect="equal")
        entries = list(zip(names, colours, strict=False))[:_MAX_NAMED]
        if "truth" in panels and (truth == IGNORED).any():
            entries.append(("not in a class", colours[IGNORED]))
        legend = figure.legend(
            handles=[Patch(color=colour, label="-") for _, colour in entries],
            loc="outside lower center",
            ncols=4 * len(panels),
            frameon=False,
        )
        for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
            text.set_text(name)  # given as a label, a name with a leading underscore would be left out
        figure.suptitle(title)
        _save(figure, path)


@_plain_text
def draw_confusion(path: Path, scores: Scores) -> None:
    count = len(scores.names)
    shares = scores.confusion / scores.confusion.sum(1, keepdims=True).clip(min=1)
    side = 4 + 0.4 * min(count, _MAX_NAMED)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of the true class", shrink=0.8)
    axes.set(xlabel="predicted", ylabel="true", title=f"mean IoU {scores.summary()['mean_iou']:.3f}")
    if count <= _MAX_NAMED:
        axes.set_xticks(range(count), scores.names, rotation=45, ha="right")
        axes.set_yticks(range(count), scores.names)
        for row, column in np.argwhere(scores.confusion):
            share = shares[row, column]
            text = f"{share:.1%}\n{scores.confusion[row, column]:,}" if count <= 6 else f"{share:.0%}"
            axes.text(column, row, text, ha="center", va="center", size=9, color="white" if share > 0.5 else "black")
    _save(figure, path)


def _colours(names: Sequence[str]) -> np.ndarray:
    """One for each class, and then grey, which `IGNORED` indexes."""
    customary = [_CUSTOMARY.get(name.lower()) for name in names]
    spare = [colour for colour in _OTHERS if not (any(customary) and colour in _OTHERS[1:4])]
    others = itertools.cycle([*spare, *matplotlib.colormaps["tab20b"](range(20))])
    return np.array([to_rgb(colour or next(others)) for colour in [*customary, _GREY]])


def _save(figure: Figure, path: Path) -> None:
    with io.atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=110)
