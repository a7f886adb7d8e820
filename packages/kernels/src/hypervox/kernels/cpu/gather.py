"""Launchers of the C++ gather and reduce. `reference/gather.py` has the contract."""

import torch
from torch import Tensor

from .. import _native
from .._values import RowLists
from .buffers import array, compute_type, empty, view


def _outputs(index: Tensor, starts: Tensor | None) -> int:
    return len(index) if starts is None else max(len(starts) - 1, 0)


def gather_sum(features: Tensor, lists: RowLists, weights: Tensor | None, chosen: Tensor | None, mean: bool) -> Tensor:
    dtype = compute_type(features.dtype)
    out = empty((_outputs(*lists[:2]), features.shape[1]), dtype)
    links = map(array, lists)
    factors = (array(weights, dtype), array(chosen))
    _native.gather_sum(array(features, dtype), *links, *factors, mean, view(out), torch.get_num_threads())
    return out.to(features.dtype)


def gather_max(features: Tensor, index: Tensor, starts: Tensor | None, track: bool) -> tuple[Tensor, Tensor]:
    dtype = compute_type(features.dtype)
    out = empty((_outputs(index, starts), features.shape[1]), dtype)
    chosen = empty((len(out) if track else 0, features.shape[1]), torch.int32)
    results = view(out), view(chosen) if track else None
    _native.gather_max(array(features, dtype), array(index), array(starts), *results, torch.get_num_threads())
    return out.to(features.dtype), chosen


def gather_products(
    features: Tensor, gradient: Tensor, index: Tensor, starts: Tensor | None, per_channel: bool
) -> Tensor:
    dtype = compute_type(features.dtype)
    out = empty((index.shape[1], features.shape[1]) if per_channel else (index.numel(),), dtype)
    factors = (array(features, dtype), array(gradient, dtype))
    _native.gather_products(*factors, array(index), array(starts), view(out), torch.get_num_threads())
    return out


def reverse_links(index: Tensor, starts: Tensor | None, rows: int) -> tuple[Tensor, Tensor, Tensor]:
    readers, bounds, entries = (empty((size,), torch.int32) for size in (index.numel(), rows + 1, index.numel()))
    _native.reverse_links(array(index), array(starts), view(readers), view(bounds), view(entries))
    return readers, bounds, entries
