"""Samples to batches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._generation import own_order
from ..tensor import SparseTensor

__all__ = ["sparse_collate", "sparse_collate_fn"]


def _tensor(values: Tensor | np.ndarray) -> Tensor:
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))


def sparse_collate(inputs: Sequence[SparseTensor]) -> SparseTensor:
    """Join samples of `(N, 3)` coordinates, as arrays or tensors, and add the column of their numbers."""
    if len(strides := {x.s for x in inputs}) != 1:
        raise ValueError(f"a batch needs samples of one stride, not {sorted(strides)}")
    parts = []
    for number, x in enumerate(inputs):
        coords = _tensor(x.coords)
        if coords.dim() != 2:
            raise ValueError(f"sample {number} needs a row of coordinates for each point, not {tuple(coords.shape)}")
        parts.append(torch.cat([coords.new_full((len(coords), 1), number, dtype=torch.int32), coords], 1))
    return SparseTensor(torch.cat([_tensor(x.feats) for x in inputs]), own_order(torch.cat(parts)), inputs[0].s)


def _batched(values: list[Any]) -> Any:
    if isinstance(values[0], SparseTensor):
        return sparse_collate(values)
    if isinstance(values[0], (np.ndarray, Tensor)):
        return torch.stack([_tensor(value) for value in values])
    return sparse_collate_fn(values)


def sparse_collate_fn(inputs: Sequence[Any]) -> Any:
    """A loader's `collate_fn` for dictionaries: it batches sparse tensors, stacks arrays and lists the rest."""
    if not isinstance(inputs[0], dict):
        return inputs
    return {name: _batched([sample[name] for sample in inputs]) for name in inputs[0]}
