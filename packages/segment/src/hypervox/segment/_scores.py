"""The confusion matrix, and intersection over union."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .data.classes import IGNORED, Classes


class Scores:
    """Predictions against the truth, counted over points.

    Attributes:
        classes: The classes.
        confusion: `confusion[true, predicted]` counts the points whose code is in a class.
        unlisted: For each code that no class lists, how many of its points were given each class. If there is a
            `rest` class, these points are in `confusion` too, as that class.

    Example:
        >>> scores = Scores(Classes.of("label", {"ground": 2, "roof": 6}))
        >>> scores.add([2, 2, 6, 9], [2, 2, 6, 6])
        >>> scores.mean_iou, scores.summary()["mean_iou_with_unlisted"]
        (1.0, 0.75)
    """

    def __init__(self, classes: Classes) -> None:
        self.classes = classes
        self.confusion = np.zeros((len(classes), len(classes)), np.int64)
        self.unlisted: dict[int, np.ndarray] = {}

    def add(self, truth: ArrayLike, predicted: ArrayLike) -> None:
        """Count points by their `(N,)` true and predicted codes. NaN, or a prediction in no class, is not counted."""
        truth = np.asarray(truth)
        predicted = np.asarray(predicted)
        count = len(self.classes)
        if truth.ndim != 1 or truth.shape != predicted.shape:
            raise ValueError(f"`truth` and `predicted` must be alike and flat, not {truth.shape} and {predicted.shape}")
        true = self.classes.indices(truth).astype(np.int64)
        given = self.classes.indices(predicted)
        known = (true != IGNORED) & (given != IGNORED)
        self.confusion += np.bincount(true[known] * count + given[known], minlength=count**2).reshape(count, count)
        others = ~np.isin(truth, self.classes.listed) & (given != IGNORED) & ~np.isnan(truth)
        codes, which = np.unique(truth[others], return_inverse=True)
        counts = np.bincount(which * count + given[others], minlength=len(codes) * count).reshape(-1, count)
        self._add_unlisted(dict(zip(map(int, codes), counts, strict=True)))

    def __iadd__(self, other: "Scores") -> "Scores":
        self.confusion += other.confusion
        self._add_unlisted(other.unlisted)
        return self

    @property
    def iou(self) -> dict[str, float | None]:
        """By class. One that is neither present nor predicted has None, and no part in the mean."""
        return dict(zip(self.classes.names, self._ious(0), strict=True))

    @property
    def mean_iou(self) -> float:
        """Over the points whose code is in a class."""
        return _mean(self._ious(0))

    @property
    def absent(self) -> list[str]:
        """The classes of which the truth has no point."""
        return [name for name, size in zip(self.classes.names, self.confusion.sum(1), strict=True) if size == 0]

    def summary(self) -> dict[str, Any]:
        """As plain values. `mean_iou_with_unlisted` counts each point of an unlisted code against the class it got."""
        names = self.classes.names
        return {
            "iou": self.iou,
            "mean_iou": self.mean_iou,
            "accuracy": float(self.confusion.trace() / max(self.confusion.sum(), 1)),
            "confusion": self.confusion.tolist(),
            "absent": self.absent,
            "unlisted": {
                str(code): dict(zip(names, self.unlisted[code].tolist(), strict=True)) for code in sorted(self.unlisted)
            },
            "mean_iou_with_unlisted": _mean(self._ious(0 if self.classes.rest else sum(self.unlisted.values()))),
        }

    def draw(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Draw the confusion matrix as PNG, JPEG, PDF or SVG. An existing file is replaced only with `overwrite`."""
        from .pictures.confusion import draw_confusion

        counts = self.confusion
        title = f"mean IoU {self.mean_iou:.3f}"
        if self.unlisted and not self.classes.rest:
            counts = np.vstack([counts, sum(self.unlisted.values())])
            title += f", or {self.summary()['mean_iou_with_unlisted']:.3f} with the unlisted codes"
        draw_confusion(path, self.classes.names, counts, title, overwrite)

    def _add_unlisted(self, counts: dict[int, np.ndarray]) -> None:
        for code, row in counts.items():
            self.unlisted[code] = self.unlisted.get(code, 0) + row

    def _ious(self, also_wrong: np.ndarray | int) -> list[float | None]:
        right = self.confusion.diagonal()
        unions = self.confusion.sum(0) + self.confusion.sum(1) - right + also_wrong
        return [float(both / either) if either else None for both, either in zip(right, unions, strict=True)]


def _mean(ious: list[float | None]) -> float:
    if not (known := [iou for iou in ious if iou is not None]):
        raise ValueError("no point has been counted")
    return float(np.mean(known))
