"""The picture of a labelled scan: in plan and in section, with its errors or the model's doubt."""

import os

import matplotlib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from hypervox import io

from ..data.classes import IGNORED, Classes, codes_of
from ..data.scans import field_of
from .panels import MAX_POINTS, plan_and_section
from .style import MAX_NAMED, colours_of, plain_text, save

_VERDICTS = {"right": "#c3ccd4", "wrong": "#e6007e", "not scored": "#f3efe2"}
_DOUBT = matplotlib.colormaps["magma"]


def draw(
    path: str | os.PathLike[str],
    cloud: io.PointCloud,
    classes: Classes,
    *,
    field: str | None = None,
    truth: ArrayLike | None = None,
    title: str = "",
    overwrite: bool = False,
) -> None:
    """Draw a labelled cloud in plan and in section, at its own coordinates, from a sample of 200,000 points.

    Args:
        path: The PNG, JPEG, PDF or SVG file to write.
        cloud: The points. Without `truth`, a field `confidence` gives a panel of doubt.
        classes: Those of the model.
        field: The field with the predicted codes. By default, that of `classes`.
        truth: `(N,)` true codes, for panels of the truth and of the errors.
        title: What to write above it.
        overwrite: Replace the file if it exists.
    """
    if truth is not None and np.shape(truth) != (len(cloud),):
        raise ValueError(f"`truth` must have a code for each of {len(cloud)} points, not the shape {np.shape(truth)}")
    preview = Preview(classes)
    predicted = classes.indices(codes_of(cloud, field or classes.field))
    confidence = field_of(cloud, "confidence", "doubt") if "confidence" in cloud.fields else None
    preview.add(cloud.xyz, predicted, None if truth is None else np.asarray(truth), confidence)
    preview.draw(path, title, overwrite)


class Preview:
    """An even sample, of bounded size, of the points that pass by."""

    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._rows = np.empty((0, 6))
        self._share = 1.0
        self._random = np.random.default_rng(0)

    def add(
        self, xyz: np.ndarray, predicted: np.ndarray, codes: np.ndarray | None, confidence: np.ndarray | None
    ) -> None:
        taken = np.isfinite(xyz).all(1) & (self._random.random(len(xyz)) < self._share)
        rows = np.full((np.count_nonzero(taken), 6), [0, 0, 0, 0, IGNORED, np.nan])
        rows[:, :3] = xyz[taken]
        rows[:, 3] = predicted[taken]
        if codes is not None:
            rows[:, 4] = self._classes.indices(codes[taken])
        if confidence is not None:
            rows[:, 5] = np.where(confidence[taken] > 0, confidence[taken], np.nan)
        self._rows = np.concatenate([self._rows, rows])
        if (kept := MAX_POINTS / max(len(self._rows), 1)) < 1:
            self._rows = self._rows[self._random.random(len(self._rows)) < kept]
            self._share = self._share * kept

    @plain_text
    def draw(self, path: str | os.PathLike[str], title: str, overwrite: bool) -> None:
        rows = self._rows[np.argsort(self._rows[:, 2])]
        xyz = rows[:, :3]
        predicted, truth = rows[:, 3:5].T.astype(int)
        confidence = rows[:, 5]
        colours = colours_of(self._classes)
        shade = 0.8 + 0.2 * np.linspace(0, 1, len(xyz))[:, None]
        entries = list(zip(self._classes.names, colours, strict=False))[:MAX_NAMED]
        # Each panel's colours, and the order of drawing: from the ground up, but with trouble on top.
        panels = {"prediction": (colours[predicted] * shade, np.arange(len(xyz)))}
        # A raw survey has one code throughout, which is no truth even if a class lists it.
        has_truth = len(np.unique(truth[predicted != IGNORED])) > 1
        if has_truth:
            verdicts = np.where((truth == IGNORED) | (predicted == IGNORED), 2, truth != predicted)
            wrong = f"errors: {(verdicts == 1).sum() / max((verdicts < 2).sum(), 1):.1%} of the scored points"
            tints = np.array([to_rgb(colour) for colour in _VERDICTS.values()])
            panels = {"truth": (colours[truth] * shade, np.arange(len(xyz))), **panels}
            panels[wrong] = tints[verdicts], np.argsort(verdicts == 1, kind="stable")
            entries += list(zip(_VERDICTS, tints, strict=True))
        elif has_doubt := bool(np.isfinite(confidence).any()):
            sure = np.nan_to_num(confidence, nan=1)
            panels["doubt"] = _DOUBT(Normalize(0.4, 1.02)(sure))[:, :3], np.argsort(-sure, kind="stable")
        if (predicted == IGNORED).any() or (has_truth and (truth == IGNORED).any()):
            entries.append(("in no class, or kept", colours[IGNORED]))

        figure = Figure(figsize=(6 * len(panels), 8.5), layout="constrained")
        axes = figure.subplots(2, len(panels), squeeze=False, height_ratios=[2.6, 1])
        for (plan, side), (name, (tones, order)) in zip(axes.T, panels.items(), strict=True):
            plan_and_section(plan, side, xyz[order], tones[order])
            plan.set_title(name)
        if not has_truth and has_doubt:
            scale = ScalarMappable(Normalize(0.4, 1.02), _DOUBT)
            figure.colorbar(scale, ax=axes[0, -1], label="confidence", shrink=0.7, extend="min")
        handles = [Patch(color=tuple(colour), label="-") for _, colour in entries]
        legend = figure.legend(handles=handles, loc="outside lower center", ncols=3 * len(panels), frameon=False)
        for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
            text.set_text(name)  # given as a label, a name with a leading underscore would be left out
        figure.suptitle(title)
        save(figure, path, overwrite)
