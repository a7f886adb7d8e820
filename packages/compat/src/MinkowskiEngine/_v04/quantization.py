"""Quantization, with the results that 0.4 returns."""

from typing import Any

from torch import Tensor

from MinkowskiEngineBackend._C import quantize_label_np

from ..utils.quantization import sparse_quantize as _sparse_quantize

__all__ = ["quantize_label", "sparse_quantize"]


def quantize_label(coords: Any, labels: Any, ignore_label: int) -> tuple[Any, Any]:
    """The first row of each distinct cell, and its label, or `ignore_label` where its rows disagree."""
    index, _, merged = quantize_label_np(coords, labels, ignore_label)
    return index, merged


def sparse_quantize(
    coords: Any,
    feats: Any = None,
    labels: Any = None,
    ignore_label: int = -100,
    return_index: bool = False,
    return_inverse: bool = False,
    quantization_size: Any = None,
) -> Any:
    """Keep the first point in each cell. Returns the cells, then whichever were given of the features and labels.

    With `return_index` it returns each cell's first point instead: with the labels if any are given, or else, with
    `return_inverse`, with each point's cell. One result comes alone. Cells and maps have the container of `coords`.
    """
    if return_inverse and not return_index:
        raise ValueError("return_inverse needs return_index too")
    found = _sparse_quantize(coords, feats, labels, ignore_label, True, True, quantization_size=quantization_size)
    cells, index, inverse = (
        part.numpy() if isinstance(part, Tensor) and not isinstance(coords, Tensor) else part
        for part in (found[0], *found[-2:])
    )
    if not return_index:
        return (cells, *found[1:-2]) if len(found) > 3 else cells
    if labels is not None:
        return index, found[-3]
    return (index, inverse) if return_inverse else index
