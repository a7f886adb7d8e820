"""Neighbour maps, by binary search, and the tiles that convolution reads."""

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
from .runtime import blocks, card_of, constants, kernel, launch, packed
from .sets import row_tiling
from .sorting import argsort

_MASK_BITS = 31


class Tiles(NamedTuple):
    """The parts of a kernel map. A tile has a slot for each offset, and those at which it has neighbours come first."""

    order: Tensor  # (M,): the output rows, sorted so that those of a tile have much the same offsets.
    neighbours: Tensor  # (tiles, K, TILE_ROWS): for each slot, the source row of each of the tile's rows, or -1.
    live: Tensor  # (tiles, 1 + K): how many slots have neighbours, then the offset of each slot.
    source: Tensor  # (N, 0): holds nothing, but tells the host how many rows the map may name.

    def table(self) -> Tensor:
        """The `(M, K)` source row of each neighbour, or -1, as the reference reads it."""
        offsets = self.live[:, 1:, None].long().expand_as(self.neighbours)
        in_order = self.neighbours.scatter(1, offsets, self.neighbours).mT.flatten(0, 1)[: len(self.order)]
        return in_order.index_copy(0, self.order.long(), in_order)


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
    # Inverted, so that the fullest tiles go first and the last to finish are short.
    tl.store(masks_ptr + position, (~mask).to(masks_ptr.dtype.element_ty), inside)


@kernel
def _tile_kernel(
    table_ptr: tl.tensor,
    target_order_ptr: tl.tensor,
    by_mask_ptr: tl.tensor,
    order_ptr: tl.tensor,
    neighbours_ptr: tl.tensor,
    live_ptr: tl.tensor,
    rows: tl.tensor,
    volume: tl.tensor,
    TILE_ROWS: tl.constexpr,
    BLOCK_OFFSETS: tl.constexpr,
) -> None:
    tile = tl.program_id(0).to(tl.int64)
    lane = tl.arange(0, TILE_ROWS)
    position = tile * TILE_ROWS + lane
    inside = position < rows
    row = tl.load(target_order_ptr + tl.load(by_mask_ptr + position, inside, 0))
    tl.store(order_ptr + position, row, inside)
    live_ptr += tile * (1 + volume)
    live_count = 0
    for first in range(0, volume, BLOCK_OFFSETS):
        offset = first + tl.arange(0, BLOCK_OFFSETS)
        exists = offset < volume
        entries = table_ptr + row.to(tl.int64)[:, None] * volume + offset[None, :]
        sources = tl.load(entries, inside[:, None] & exists[None, :], -1)
        is_live = (tl.max(sources, 0) >= 0).to(tl.int32)
        live_so_far = live_count + tl.cumsum(is_live, 0)
        slot = tl.where(is_live != 0, live_so_far - 1, volume - 1 - (offset - live_so_far))
        tl.store(live_ptr + 1 + slot, offset, exists)
        tl.store(neighbours_ptr + (tile * volume + slot)[None, :] * TILE_ROWS + lane[:, None], sources, exists[None, :])
        live_count += tl.sum(is_live, 0)
    tl.store(live_ptr, live_count)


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
    """The table, and `(1, M)` keys that group like masks of the offsets present, in the targets' sorted order."""
    for cells, order in ((source, source_order), (target, target_order)):
        if order.shape != cells.shape[:1] or order.dtype != torch.int32 or order.device != cells.device:
            raise ValueError(f"the order of {cells.shape[0]} cells must be as many int32 rows, on their device")
    plan = constants(target.device, _plan, tuple(offsets), tuple(scale))
    rows = target.shape[0]
    volume = plan.shape[0]
    table = target.new_empty(rows, volume)
    # A radix sort costs a pass per byte.
    masks = target.new_empty(1, rows, dtype=torch.uint8 if volume <= 8 else torch.int32)
    # A thread holds a whole cell where that is one vector load. Elsewhere, fewer cells than threads keep Triton from
    # passing each probe through shared memory.
    columns = target.shape[1]
    tiling = row_tiling(columns, 128 * columns if columns in (2, 4) else 256)
    tensors = (*map(packed, (source, source_order, target, target_order)), plan, table, masks)
    sizes = (source.shape[0], rows, volume, source.shape[0].bit_length())
    grid = (blocks(rows, tiling["BLOCK"]),)
    launch(_search_kernel, grid, *tensors, *sizes, **tiling, **card_of(target.device).registers(64))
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
    rows, volume = table.shape
    count = blocks(rows, tiles.TILE_ROWS)
    shapes = (rows, (count, volume, tiles.TILE_ROWS), (count, 1 + volume), (source.shape[0], 0))
    parts = [table.new_empty(shape) for shape in shapes]
    tensors = (table, packed(target_order), argsort(masks), *parts[:3])
    launch(_tile_kernel, (count,), *tensors, rows, volume, TILE_ROWS=tiles.TILE_ROWS, BLOCK_OFFSETS=16)
    return parts + _unused_parts(table, training)


def _unused_parts(like: Tensor, training: bool) -> list[Tensor]:
    """A program exported by 0.1 takes three more parts from a map for training."""
    return [like.new_empty(0) for _ in range(3 * training)]


def tiles_of(parts: Sequence[Tensor]) -> Tiles:
    return Tiles(*parts[:4])


def output_rows(parts: Sequence[Tensor], features: Tensor, volume: int) -> int:
    """The rows that a map gives, once it is known to fit a kernel's `volume` and the features."""
    rows = features.shape[0]
    if not parts:
        return rows
    order, neighbours, _, source = parts[:4]
    if neighbours.shape[1] != volume:
        raise ValueError(f"the map has {neighbours.shape[1]} offsets, but the kernel has {volume}")
    if rows < source.shape[0]:
        raise ValueError(f"the map reads {source.shape[0]} rows, but the features have {rows}")
    return order.shape[0]


def reference_parts(parts: Sequence[Tensor]) -> list[Tensor]:
    """The map for the reference, which takes the types that the kernels do not."""
    return [tiles_of(parts).table()] if parts else []


def count_pairs(parts: Sequence[Tensor]) -> int:
    return int((tiles_of(parts).neighbours >= 0).sum())


def fake_kernel_map(target: Tensor, volume: int, training: bool) -> list[Tensor]:
    count, source_rows = (torch.library.get_ctx().new_dynamic_size() for _ in range(2))
    shapes = (target.shape[:1], (count, volume, tiles.TILE_ROWS), (count, 1 + volume), (source_rows, 0))
    return [target.new_empty(shape) for shape in shapes] + _unused_parts(target, training)
