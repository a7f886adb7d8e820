"""Neighbour maps, by binary search, and the tiles and pair lists that convolution reads."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
import triton.language as tl
from numpy.typing import NDArray
from torch import Tensor

from .._offsets import offset_rows
from . import tiles
from .runtime import blocks, constants, kernel, launch, packed
from .sets import row_tiling

_MASK_BITS = 31


class Tiles(NamedTuple):
    """The first parts of every kernel map."""

    table: Tensor  # (M, K): the source row of each neighbour, or -1. The reference reads it too.
    order: Tensor  # (M,): the output rows, sorted so that those of a tile have much the same offsets.
    live: Tensor  # (tiles, 1 + K): how many offsets a tile has, then which.
    source: Tensor  # (N, 0): holds nothing, but tells the host how many rows the table may name.

    def check(self, features: Tensor, volume: int) -> None:
        if self.table.shape[1] != volume:
            raise ValueError(f"the map has {self.table.shape[1]} offsets, but the kernel has {volume}")
        if features.shape[0] < self.source.shape[0]:
            raise ValueError(f"the map reads {self.source.shape[0]} rows, but the features have {features.shape[0]}")


class Pairs(NamedTuple):
    """The parts that training adds: the rows that offset `k` joins, from ``starts[k]`` to ``starts[k + 1]``."""

    starts: Tensor
    sources: Tensor
    targets: Tensor


@kernel
def _search_kernel(
    source_ptr: tl.tensor,
    source_order_ptr: tl.tensor,
    target_ptr: tl.tensor,
    target_order_ptr: tl.tensor,
    plan_ptr: tl.tensor,
    table_ptr: tl.tensor,
    masks_ptr: tl.tensor,
    source_rows: tl.tensor,
    target_rows: tl.tensor,
    volume: tl.tensor,
    most_halvings: tl.tensor,
    COLUMNS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    # Targets are taken in sorted order, so that a warp's searches read the same cache lines.
    position = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = position < target_rows
    row = tl.load(target_order_ptr + position, inside, 0).to(tl.int64)
    column = tl.arange(0, WIDTH)[None, :]
    cell = tl.load(target_ptr + row[:, None] * COLUMNS + column, column < COLUMNS, 0).to(tl.int64)
    below = tl.full((BLOCK,), 0, tl.int32)  # How many source cells are known to sort before the wanted one.
    mask = tl.full((BLOCK,), 0, tl.int32)
    for _ in range(volume):
        wanted = cell + tl.load(plan_ptr + column, column < COLUMNS, 0)
        halvings = tl.minimum(tl.load(plan_ptr + COLUMNS).to(tl.int32), most_halvings)
        found = tl.full((BLOCK,), -1, tl.int32)
        for halving in range(halvings):
            jump = 1 << (halvings - 1 - halving)
            exists = jump <= source_rows - below
            probe = tl.load(source_order_ptr + below + (jump - 1), exists, 0)
            other = tl.load(source_ptr + probe.to(tl.int64)[:, None] * COLUMNS + column, column < COLUMNS, 0)
            # Twice the first column that differs, plus 1 if the probe is the smaller there.
            verdict = tl.min(tl.where(other == wanted, 2 * WIDTH, 2 * column + (other < wanted).to(tl.int32)), 1)
            found = tl.where(exists & (verdict == 2 * WIDTH), probe, found)
            below += tl.where(exists & ((verdict & 1) == 1), jump, 0)
        tl.store(table_ptr + row * volume + tl.load(plan_ptr + COLUMNS + 1), found, inside)
        mask |= tl.where(found >= 0, tl.load(plan_ptr + COLUMNS + 2).to(tl.int32), 0)
        plan_ptr += COLUMNS + 3
    # Rank the mask as a Gray code, so that masks which sort together differ in few offsets.
    for level in tl.static_range(5):
        mask ^= mask >> (1 << level)
    tl.store(masks_ptr + position, mask.to(masks_ptr.dtype.element_ty), inside)


@kernel
def _tile_kernel(
    table_ptr: tl.tensor,
    target_order_ptr: tl.tensor,
    by_mask_ptr: tl.tensor,
    order_ptr: tl.tensor,
    live_ptr: tl.tensor,
    counts_ptr: tl.tensor,
    rows: tl.tensor,
    volume: tl.tensor,
    TILE_ROWS: tl.constexpr,
    BLOCK_OFFSETS: tl.constexpr,
) -> None:
    tile = tl.program_id(0).to(tl.int64)
    position = tile * TILE_ROWS + tl.arange(0, TILE_ROWS)
    inside = position < rows
    row = tl.load(target_order_ptr + tl.load(by_mask_ptr + position, inside, 0))
    tl.store(order_ptr + position, row, inside)
    live_ptr += tile * (1 + volume)
    live_count = 0
    for first in range(0, volume, BLOCK_OFFSETS):
        offset = first + tl.arange(0, BLOCK_OFFSETS)
        entries = table_ptr + row.to(tl.int64)[:, None] * volume + offset[None, :]
        count = tl.sum((tl.load(entries, inside[:, None] & (offset < volume)[None, :], -1) >= 0).to(tl.int32), 0)
        tl.store(counts_ptr + 1 + offset.to(tl.int64) * tl.num_programs(0) + tile, count, offset < volume)
        is_live = (count > 0).to(tl.int32)
        tl.store(live_ptr + live_count + tl.cumsum(is_live, 0), offset, count > 0)
        live_count += tl.sum(is_live, 0)
    tl.store(live_ptr, live_count)
    tl.store(counts_ptr + tile, 0, tile == 0)
    # The rest is never read, but equal maps should be equal tensors.
    for first in range(live_count, volume, BLOCK_OFFSETS):
        unused = first + tl.arange(0, BLOCK_OFFSETS)
        tl.store(live_ptr + 1 + unused, -1, unused < volume)


@kernel
def _pair_kernel(
    table_ptr: tl.tensor,
    order_ptr: tl.tensor,
    live_ptr: tl.tensor,
    places_ptr: tl.tensor,
    sources_ptr: tl.tensor,
    targets_ptr: tl.tensor,
    rows: tl.tensor,
    volume: tl.tensor,
    TILE_ROWS: tl.constexpr,
) -> None:
    tile = tl.program_id(0).to(tl.int64)
    position = tile * TILE_ROWS + tl.arange(0, TILE_ROWS)
    row = tl.load(order_ptr + position, position < rows, 0)
    live_ptr += tile * (1 + volume)
    for index in range(tl.load(live_ptr)):
        offset = tl.load(live_ptr + 1 + index).to(tl.int64)
        source = tl.load(table_ptr + row.to(tl.int64) * volume + offset, position < rows, -1)
        place = tl.load(places_ptr + offset * tl.num_programs(0) + tile) + tl.cumsum((source >= 0).to(tl.int32), 0) - 1
        tl.store(sources_ptr + place, source, source >= 0)
        tl.store(targets_ptr + place, row, source >= 0)


def _plan(offsets: tuple[int, ...], scale: tuple[int, ...]) -> NDArray[np.int64]:
    """Per offset, in sorted order: its move, the halvings that find it, its column, and its bit of the mask.

    Each search starts where the last one ended. After a move of `g` along the last axis alone, at most `g` distinct
    cells lie between, so that most offsets of a cube take two probes.
    """
    moves = offset_rows(offsets, scale)
    ascending = np.lexsort(moves.T[::-1])
    moves = moves[ascending]
    halvings = [31] + [
        (b[-1] - a[-1] + 1).bit_length() if a[:-1] == b[:-1] else 31 for a, b in pairwise(moves.tolist())
    ]
    if len(moves) <= _MASK_BITS:  # Far offsets are the rarest, and save the most as the high bits.
        bits = np.abs(moves).sum(1).argsort(kind="stable").argsort()
    else:  # Adjacent offsets share a bit: the mask only orders the rows.
        bits = np.arange(len(moves)) * _MASK_BITS // len(moves)
    return np.column_stack([moves, halvings, ascending, 1 << bits]).astype(np.int64, order="C")


def _search(
    source: Tensor,
    source_order: Tensor,
    target: Tensor,
    target_order: Tensor,
    offsets: Sequence[int],
    scale: Sequence[int],
) -> tuple[Tensor, Tensor]:
    """The table, and keys that sort like masks of the offsets present, in the targets' sorted order."""
    for cells, order in ((source, source_order), (target, target_order)):
        if order.shape != cells.shape[:1] or order.dtype != torch.int32 or order.device != cells.device:
            raise ValueError(f"the order of {cells.shape[0]} cells must be as many int32 rows, on their device")
    plan = constants(target.device, _plan, tuple(offsets), tuple(scale))
    source_rows, rows, volume = source.shape[0], target.shape[0], plan.shape[0]
    table = target.new_empty((rows, volume))
    masks = target.new_empty(rows, dtype=torch.uint8 if volume <= 8 else torch.int32)  # A sort costs a pass per byte.
    # A thread holds a whole cell where that is one vector load. Elsewhere, fewer cells than threads keep Triton from
    # passing each probe through shared memory.
    columns = target.shape[1]
    tiling = row_tiling(columns, 128 * columns if columns in (2, 4) else 256)
    tensors = (*map(packed, (source, source_order, target, target_order)), plan, table, masks)
    sizes = (source_rows, rows, volume, source_rows.bit_length())
    launch(_search_kernel, (blocks(rows, tiling["BLOCK"]),), *tensors, *sizes, **tiling, maxnreg=64)
    return table, masks


def neighbour_table(
    source: Tensor,
    source_order: Tensor,
    target: Tensor,
    target_order: Tensor,
    offsets: Sequence[int],
    scale: Sequence[int],
) -> Tensor:
    return _search(source, source_order, target, target_order, offsets, scale)[0]


def _tile(table: Tensor, target_order: Tensor, by_mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows in order, each tile's live offsets, and a 0 followed by the pairs of each offset in each tile."""
    rows, volume = table.shape
    count = blocks(rows, tiles.TILE_ROWS)
    order, live = table.new_empty(rows), table.new_empty((count, 1 + volume))
    counts = table.new_empty(1 + volume * count, dtype=torch.int64)
    tensors = (table, packed(target_order), by_mask, order, live, counts)
    launch(_tile_kernel, (count,), *tensors, rows, volume, TILE_ROWS=tiles.TILE_ROWS, BLOCK_OFFSETS=16)
    return order, live, counts


def _list_pairs(table: Tensor, order: Tensor, live: Tensor, counts: Tensor) -> Pairs:
    (rows, volume), count = table.shape, live.shape[0]
    places = counts.cumsum_(0)
    starts = places[::count].clone(memory_format=torch.contiguous_format) if rows else places.new_zeros(volume + 1)
    total = int(starts[-1])  # The one wait of a training map. The upper bound would take several times the memory.
    sources, targets = table.new_empty(total), table.new_empty(total)
    tensors = (table, order, live, places, sources, targets)
    launch(_pair_kernel, (count,), *tensors, rows, volume, TILE_ROWS=tiles.TILE_ROWS, num_warps=1)
    return Pairs(starts, sources, targets)


def kernel_map(
    source: Tensor,
    source_order: Tensor,
    target: Tensor,
    target_order: Tensor,
    offsets: Sequence[int],
    scale: Sequence[int],
    training: bool,
) -> list[Tensor]:
    table, masks = _search(source, source_order, target, target_order, offsets, scale)
    # The fullest tiles go first, so that the last to finish are short.
    order, live, counts = _tile(table, target_order, masks.argsort(stable=True, descending=True))
    parts = [*Tiles(table, order, live, table.new_empty((source.shape[0], 0)))]
    return [*parts, *_list_pairs(table, order, live, counts)] if training else parts


def tiles_of(parts: Sequence[Tensor]) -> Tiles:
    return Tiles(*parts[: len(Tiles._fields)])


def pairs_of(parts: Sequence[Tensor]) -> Pairs:
    """The map's pair lists, which are built now if it was not made for training."""
    if len(parts) > len(Tiles._fields):
        return Pairs(*parts[len(Tiles._fields) :])
    table, order, _, _ = parts
    return _list_pairs(table, *_tile(table, order, torch.arange(len(order), device=order.device)))


def fake_kernel_map(target: Tensor, volume: int, training: bool) -> list[Tensor]:
    size, rows = torch.library.get_ctx().new_dynamic_size, target.shape[0]
    parts = [target.new_empty(shape) for shape in ((rows, volume), (rows,), (size(), 1 + volume), (size(), 0))]
    if not training:
        return parts
    total = size()
    return [*parts, target.new_empty(volume + 1, dtype=torch.int64), target.new_empty(total), target.new_empty(total)]
