"""Neighbour maps, from `hypervox.coords`. A kernel map's parts are the fields of `NeighbourPairs`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hypervox import coords

from .._offsets import offset_rows
from .buffers import array, as_tensor

# A block's sums stay in the L2 cache while every offset is added to them.
BLOCK_ROWS = 1024


def neighbour_table(
    source: Tensor,
    source_order: Tensor,
    target: Tensor,
    target_order: Tensor,
    offsets: Sequence[int],
    scale: Sequence[int],
) -> Tensor:
    options = _options(source_order, target_order)
    return as_tensor(coords.neighbour_table(array(source), array(target), offset_rows(offsets, scale), **options))


def kernel_map(
    source: Tensor,
    source_order: Tensor,
    target: Tensor,
    target_order: Tensor,
    offsets: Sequence[int],
    scale: Sequence[int],
    training: bool,
) -> list[Tensor]:
    options = _options(source_order, target_order) | {"block_rows": BLOCK_ROWS}
    found: Sequence[Any] = coords.neighbour_pairs(array(source), array(target), offset_rows(offsets, scale), **options)
    # An operator's results may not alias its inputs.
    return [as_tensor(found[0].copy()), *map(as_tensor, found[1:])]


def _options(source_order: Tensor, target_order: Tensor) -> dict[str, Any]:
    orders = {"source_order": array(source_order), "target_order": array(target_order)}
    return {**orders, "threads": torch.get_num_threads()}


def fake_kernel_map(target: Tensor, volume: int, training: bool) -> list[Tensor]:
    starts, pairs = (torch.library.get_ctx().new_dynamic_size() for _ in range(2))
    order = target.new_empty(target.shape[0])
    return [order, target.new_empty(starts, dtype=torch.int64), target.new_empty(pairs), target.new_empty(pairs)]


def count_pairs(parts: Sequence[Tensor]) -> int:
    return len(parts[-1])
