"""The picture of a confusion matrix."""

import os
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from .style import MAX_NAMED, plain_text, save


@plain_text
def draw_confusion(
    path: str | os.PathLike[str], names: Sequence[str], counts: np.ndarray, title: str, overwrite: bool
) -> None:
    """`counts` has a row for each true class, and may have one more for the unlisted codes."""
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    side = 4 + 0.4 * min(len(counts), MAX_NAMED)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of the true class", shrink=0.8)
    axes.set(xlabel="predicted", ylabel="true")
    figure.suptitle(title)
    if len(names) <= MAX_NAMED:
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(counts)), [*names, "unlisted codes"][: len(counts)])
        for row, column in np.argwhere(counts):
            share = shares[row, column]
            text = f"{share:.1%}\n{counts[row, column]:,}" if len(names) <= 6 else f"{share:.0%}"
            axes.text(column, row, text, ha="center", va="center", size=9, color="white" if share > 0.5 else "black")
    save(figure, path, overwrite)
