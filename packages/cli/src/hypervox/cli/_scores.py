"""The confusion matrix, and intersection over union."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._classes import IGNORED
from ._console import table


class Scores:
    """`confusion[true, predicted]` counts points."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.confusion = np.zeros((len(names), len(names)), np.int64)

    def add(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        known = (truth != IGNORED) & (predicted != IGNORED)
        cells = truth[known].astype(np.int64) * len(self.names) + predicted[known]
        self.confusion += np.bincount(cells, minlength=self.confusion.size).reshape(self.confusion.shape)

    def summary(self) -> dict[str, Any]:
        """A class that is neither present nor predicted has no IoU, and no part in the mean."""
        right = self.confusion.diagonal()
        unions = self.confusion.sum(0) + self.confusion.sum(1) - right
        ious = [float(both / either) if either else None for both, either in zip(right, unions, strict=True)]
        return {
            "iou": dict(zip(self.names, ious, strict=True)),
            "mean_iou": float(np.mean([iou for iou in ious if iou is not None])),
            "accuracy": float(right.sum() / self.confusion.sum()),
        }

    def table(self) -> str:
        summary, sizes = self.summary(), self.confusion.sum(1)
        rows = [("class", "points", "IoU")]
        for (name, iou), size in zip(summary["iou"].items(), sizes, strict=True):
            rows.append((name, f"{size:,}", "-" if iou is None else f"{iou:.3f}"))
        rows.append(("mean IoU", "", f"{summary['mean_iou']:.3f}"))
        rows.append(("accuracy", f"{sizes.sum():,}", f"{summary['accuracy']:.3f}"))
        return table(rows, "<>>")
