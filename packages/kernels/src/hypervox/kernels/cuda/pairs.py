"""The pairs of rows that each offset of a map joins, which a weight gradient sums over.

The host would have to wait to learn their number, so the lists have room for every neighbour. That is several times
what they need, so they are made in the backward pass, as the activations are being freed, and dropped at its end.
"""

import weakref
from collections.abc import Sequence
from typing import NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from .. import internals
from .maps import Tiles, tiles_of
from .runtime import kernel, launch, stream_of

# By the id of a map's neighbours, while they live: the backward pass and stream that listed them, and the lists.
_listed: dict[int, tuple[tuple[int, int], "Pairs", object]] = {}


class Pairs(NamedTuple):
    """Offset `k` has the sources and targets from ``starts[k * stride]`` to ``starts[(k + 1) * stride]``."""

    starts: Tensor
    stride: int
    sources: Tensor
    targets: Tensor


@kernel
def _count_kernel(
    neighbours_ptr: tl.tensor,
    live_ptr: tl.tensor,
    counts_ptr: tl.tensor,
    volume: tl.tensor,
    TILE_ROWS: tl.constexpr,
    BLOCK_SLOTS: tl.constexpr,
) -> None:
    """Writes a 0, and then for each offset the number of pairs in each tile."""
    tile = tl.program_id(0).to(tl.int64)
    live_ptr += tile * (1 + volume)
    live_count = tl.load(live_ptr)
    for first in range(0, volume, BLOCK_SLOTS):
        slot = first + tl.arange(0, BLOCK_SLOTS)
        entries = neighbours_ptr + (tile * volume + slot)[:, None] * TILE_ROWS + tl.arange(0, TILE_ROWS)[None, :]
        count = tl.sum((tl.load(entries, (slot < live_count)[:, None], -1) >= 0).to(tl.int32), 1)
        offset = tl.load(live_ptr + 1 + slot, slot < volume, 0).to(tl.int64)
        tl.store(counts_ptr + 1 + offset * tl.num_programs(0) + tile, count, slot < volume)
    tl.store(counts_ptr + tile, 0, tile == 0)


@kernel
def _pair_kernel(
    order_ptr: tl.tensor,
    neighbours_ptr: tl.tensor,
    live_ptr: tl.tensor,
    starts_ptr: tl.tensor,
    sources_ptr: tl.tensor,
    targets_ptr: tl.tensor,
    rows: tl.tensor,
    volume: tl.tensor,
    TILE_ROWS: tl.constexpr,
) -> None:
    tile = tl.program_id(0).to(tl.int64)
    lane = tl.arange(0, TILE_ROWS)
    position = tile * TILE_ROWS + lane
    row = tl.load(order_ptr + position, position < rows, 0)
    live_ptr += tile * (1 + volume)
    for slot in range(tl.load(live_ptr)):
        offset = tl.load(live_ptr + 1 + slot).to(tl.int64)
        source = tl.load(neighbours_ptr + (tile * volume + slot) * TILE_ROWS + lane)
        place = tl.load(starts_ptr + offset * tl.num_programs(0) + tile) + tl.cumsum((source >= 0).to(tl.int32), 0) - 1
        tl.store(sources_ptr + place, source, source >= 0)
        tl.store(targets_ptr + place, row, source >= 0)


def _list(tiles: Tiles) -> Pairs:
    order, neighbours, live, _ = tiles
    rows = order.shape[0]
    count, volume, tile_rows = neighbours.shape
    starts = order.new_empty(1 + volume * count, dtype=torch.int64)
    launch(_count_kernel, (count,), neighbours, live, starts, volume, TILE_ROWS=tile_rows, BLOCK_SLOTS=16)
    starts.cumsum_(0)
    sources, targets = order.new_empty(rows * volume), order.new_empty(rows * volume)
    tensors = (order, neighbours, live, starts, sources, targets)
    launch(_pair_kernel, (count,), *tensors, rows, volume, TILE_ROWS=tile_rows, num_warps=1)
    return Pairs(starts, count, sources, targets)


def pairs_of(parts: Sequence[Tensor]) -> Pairs:
    """The pairs of a map that has rows. The layers that share it share them, within one backward pass."""
    backward_pass = internals.current_backward_pass()
    if backward_pass < 0:
        return _list(tiles_of(parts))
    neighbours = parts[1]
    name = id(neighbours)
    user = (backward_pass, stream_of(neighbours.device))
    found = _listed.get(name)
    if found is None or found[0] != user:

        def forget(*_: object) -> None:
            _listed.pop(name, None)

        found = _listed[name] = user, _list(tiles_of(parts)), weakref.ref(neighbours, forget)
        internals.after_backward_pass(forget)
    return found[1]
