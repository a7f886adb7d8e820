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


def _search(
    source: Tensor,
    source_order: Tensor,
    target: Tensor,
    target_order: Tensor,
    offsets: Sequence[int],
    scale: Sequence[int],
) -> dict[str, Any]:
    return {
        "source": array(source),
        "source_order": array(source_order),
        "target": array(target),
        "target_order": array(target_order),
        "offsets": offset_rows(offsets, scale),
        "threads": torch.get_num_threads(),
    }


def neighbour_table(
    source: Tensor,
    source_order: Tensor,
    target: Tensor,
    target_order: Tensor,
    offsets: Sequence[int],
    scale: Sequence[int],
) -> Tensor:
    return as_tensor(coords.neighbour_table(**_search(source, source_order, target, target_order, offsets, scale)))


def kernel_map(
    source: Tensor,
    source_order: Tensor,
    target: Tensor,
    target_order: Tensor,
    offsets: Sequence[int],
    scale: Sequence[int],
    training: bool,
) -> list[Tensor]:
    search = _search(source, source_order, target, target_order, offsets, scale)
    order, *pairs = coords.neighbour_pairs(**search, block_rows=BLOCK_ROWS)
    # An operator's results may not alias its inputs.
    return [as_tensor(part) for part in (order.copy(), *pairs)]


def fake_kernel_map(target: Tensor, volume: int, training: bool) -> list[Tensor]:
    starts, pairs = (torch.library.get_ctx().new_dynamic_size() for _ in range(2))
    order = target.new_empty(target.shape[0])
    return [order, target.new_empty(starts, dtype=torch.int64), target.new_empty(pairs), target.new_empty(pairs)]


def count_pairs(parts: Sequence[Tensor]) -> int:
    return len(parts[-1])
