"""The labels of superpoints."""

from collections.abc import Iterator

import numpy as np

from hypervox.quantize import Superpoints

from .._arrays import Array, to_numpy
from .nag_layout import MOST_CLASSES


def label_histograms(superpoints: Superpoints, labels: Array, num_classes: int | None) -> Iterator[np.ndarray]:
    """The points' labels, with `num_classes` for those out of range, and then each level's counts of them."""
    labels = to_numpy(labels)
    nodes = np.arange(len(superpoints.points))
    if labels.shape != nodes.shape or (labels.size and labels.dtype.kind not in "biu"):
        raise ValueError(f"labels must be {len(nodes)} integers, not {labels.dtype} of shape {labels.shape}")
    void = int(labels.max(initial=0)) + 1 if num_classes is None else num_classes
    if not 0 < void < MOST_CLASSES:
        raise ValueError(f"there must be 1 to {MOST_CLASSES - 1} classes, not {void}: number the labels from 0")
    labels = labels.astype(np.int64)
    labels[(labels < 0) | (labels > void)] = void
    yield labels
    for parents, size in zip(superpoints.parents, superpoints.sizes, strict=True):
        nodes = to_numpy(parents)[nodes]
        yield np.bincount(nodes * (void + 1) + labels, minlength=size * (void + 1)).reshape(size, void + 1)


def is_histogram(values: Array) -> bool:
    return getattr(values, "ndim", None) == 2 and values.shape[1] > 0 and to_numpy(values[:0]).dtype.kind in "iu"


def with_width(labels: np.ndarray, own_width: int, width: int, as_histogram: bool) -> np.ndarray:
    """Labels or histograms for `own_width` columns, made fit for `width`. The last column stays the unlabelled's."""
    if labels.ndim == 1 and labels.dtype.kind in "iu":
        labels = np.where((labels < 0) | (labels >= own_width - 1), width - 1, labels.astype(np.int64))
        return (labels[:, None] == np.arange(width)).view(np.uint8) if as_histogram else labels
    if labels.shape[1:] != (own_width,):
        return labels
    return np.insert(labels, [own_width - 1] * (width - own_width), 0, axis=1)
