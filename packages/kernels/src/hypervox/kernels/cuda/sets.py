"""Sets of coordinates, by sorting.

Two int32 columns make one int64 word, and a stable sort of the words orders any dimension and extent. Nothing depends
on the values, so the host waits once per set, for its number of rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import triton.language as tl
from numpy.typing import NDArray
from torch import Tensor

from .._offsets import is_one_block, offset_rows
from .runtime import absent, blocks, constants, kernel, launch, packed, power_of_two
from .sorting import argsort

_MAX_ROWS = 2**31 - 1
_SKIPPED, _KEPT, _OVERFLOWED = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2)


@kernel
def _encode_kernel(
    cells_ptr: tl.tensor,
    rule_ptr: tl.tensor,
    box_ptr: tl.tensor,
    words_ptr: tl.tensor,
    status_ptr: tl.tensor,
    count: tl.tensor,
    volume: tl.tensor,
    floor: tl.tensor,
    has_box: tl.tensor,
    COLUMNS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    candidate = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    column = tl.arange(0, WIDTH)[None, :]
    inside = (candidate < count)[:, None] & (column < COLUMNS)
    step = tl.load(rule_ptr + column, column < COLUMNS, 1)
    value = tl.load(cells_ptr + (candidate // volume)[:, None] * COLUMNS + column, inside, 0).to(tl.int64)
    value += tl.load(rule_ptr + (1 + candidate % volume)[:, None] * COLUMNS + column, inside, 0)
    excess = value % step
    excess = tl.where(excess < 0, excess + step, excess)
    value -= excess
    skipped = (tl.max(excess, 1) > 0) & (floor == 0)
    overflowed = tl.max((value != value.to(tl.int32).to(tl.int64)).to(tl.int32), 1) > 0
    bounded = (column > 0) & (column < COLUMNS) & (has_box != 0)
    low = tl.load(box_ptr + column - 1, bounded, 0)
    high = tl.load(box_ptr + COLUMNS - 1 + column - 1, bounded, 0)
    outside = tl.max((bounded & ((value < low) | (value >= high))).to(tl.int32), 1) > 0
    status = tl.where(skipped, _SKIPPED, tl.where(overflowed, _OVERFLOWED, tl.where(outside, _SKIPPED, _KEPT)))
    tl.store(status_ptr + candidate, status.to(tl.int8), candidate < count)

    # No dropped candidate may sort as the equal of a kept one. One that is outside the box cannot. One is `skipped`
    # only if some step is above 1, and then no kept cell is all ones.
    value = tl.where(skipped[:, None], 1, value)
    halves = tl.where(column % 2 == 0, value << 32, value + 2**31)
    words = tl.sum(tl.reshape(halves, (BLOCK, WIDTH // 2, 2)), 2)
    word = tl.arange(0, WIDTH // 2)[None, :].to(tl.int64)
    tl.store(words_ptr + word * count + candidate[:, None], words, (candidate < count)[:, None] & (2 * word < COLUMNS))


@kernel
def _mark_kernel(
    words_ptr: tl.tensor,
    status_ptr: tl.tensor,
    order_ptr: tl.tensor,
    marks_ptr: tl.tensor,
    is_first_ptr: tl.tensor,
    count: tl.tensor,
    words: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    position = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = position < count
    row = tl.load(order_ptr + position, inside, 0)
    previous = tl.load(order_ptr + position - 1, inside & (position > 0), 0)
    opens = position == 0
    for _ in range(words):
        opens |= tl.load(words_ptr + row) != tl.load(words_ptr + previous)
        words_ptr += count
    status = tl.load(status_ptr + row)
    opens &= status == _KEPT
    # Overflows are counted in the upper half, so that one number tells the host of both.
    tl.store(marks_ptr + position, opens.to(tl.int64) + ((status == _OVERFLOWED).to(tl.int64) << 32), inside)
    tl.store(is_first_ptr + row, opens.to(tl.int64), inside)


@kernel
def _decode_kernel(
    words_ptr: tl.tensor,
    order_ptr: tl.tensor,
    ranks_ptr: tl.tensor,
    occurrences_ptr: tl.tensor,
    cells_ptr: tl.tensor,
    groups_ptr: tl.tensor,
    places_ptr: tl.tensor,
    first_rows_ptr: tl.tensor,
    count: tl.tensor,
    by_occurrence: tl.tensor,
    COLUMNS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    position = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = position < count
    row = tl.load(order_ptr + position, inside, 0)
    group = tl.load(ranks_ptr + position, inside, 0) - 1
    opens = inside & (group == tl.load(ranks_ptr + position - 1, inside & (position > 0), 0))
    tl.store(groups_ptr + row, group, inside)
    place = group
    if by_occurrence != 0:
        place = tl.load(occurrences_ptr + row, opens, 0) - 1
        tl.store(places_ptr + group, place.to(tl.int32), opens)
        tl.store(first_rows_ptr + place, row.to(tl.int64), opens)
    column = tl.arange(0, WIDTH)[None, :]
    wanted = opens[:, None] & (column < COLUMNS)
    word = tl.load(words_ptr + (column // 2).to(tl.int64) * count + row[:, None], wanted, 0)
    value = tl.where(column % 2 == 0, word >> 32, word - 2**31)
    tl.store(cells_ptr + place[:, None] * COLUMNS + column, value.to(tl.int32), wanted)


def row_tiling(columns: int, elements: int) -> dict[str, int]:
    """Blocks of whole coordinates, of about so many elements."""
    width = power_of_two(columns)
    return {"COLUMNS": columns, "WIDTH": width, "BLOCK": max(elements // width, 1)}


class _Sorted(NamedTuple):
    words: Tensor
    status: Tensor
    order: Tensor


def _rule(offsets: tuple[int, ...], scale: tuple[int, ...], step: tuple[int, ...]) -> NDArray[np.int64]:
    return np.concatenate([np.array([[1, *step]], np.int64), offset_rows(offsets, scale)])


def _sort_moved(
    cells: Tensor, offsets: Sequence[int], scale: Sequence[int], step: Sequence[int], box: Tensor | None, floor: bool
) -> _Sorted:
    """Sort every ``cell + offset * scale``. Those that are no multiple of `step` are floored, or else skipped."""
    volume = len(offsets) // len(scale)
    columns = cells.shape[1]
    count = cells.shape[0] * volume
    if count > _MAX_ROWS:
        raise ValueError(
            f"{cells.shape[0]} cells times {volume} offsets is more than the {_MAX_ROWS} that can be sorted"
        )
    rule = constants(cells.device, _rule, tuple(offsets), tuple(scale), tuple(step))
    words = cells.new_empty((blocks(columns, 2), count), dtype=torch.int64)
    status = cells.new_empty(count, dtype=torch.int8)
    tiling = row_tiling(columns, 512)
    grid = (blocks(count, tiling["BLOCK"]),)
    tensors = (packed(cells), rule, absent(cells.device, torch.int64) if box is None else packed(box), words, status)
    launch(_encode_kernel, grid, *tensors, count, volume, int(floor), int(box is not None), **tiling)
    return _Sorted(words, status, argsort(words))


def _sort(cells: Tensor, step: Sequence[int] | None = None, box: Tensor | None = None) -> _Sorted:
    ones = (1,) * (cells.shape[1] - 1)
    return _sort_moved(cells, (0,) * len(ones), ones, step or ones, box, floor=True)


def _distinct(found: _Sorted, columns: int, by_occurrence: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The distinct cells, and each row's rank among them in sorted order.

    `by_occurrence` puts the cells in order of first occurrence, and adds each rank's place and each place's first row.
    """
    words, status, order = found
    count = order.shape[0]
    ranks, occurrences, groups = (words.new_empty(count) for _ in range(3))
    sizes = (count, words.shape[0])
    launch(_mark_kernel, (blocks(count, 256),), words, status, order, ranks, occurrences, *sizes, BLOCK=256)
    ranks.cumsum_(0)
    if by_occurrence:
        occurrences.cumsum_(0)
    overflows, rows = divmod(int(ranks[-1]) if count else 0, 2**32)
    if overflows:
        raise ValueError("a new coordinate is outside the int32 range")
    cells = order.new_empty(rows, columns)
    places = cells.new_empty(rows if by_occurrence else 0)
    first_rows = words.new_empty(places.shape)
    tiling = row_tiling(columns, 512)
    tensors = (words, order, ranks, occurrences, cells, groups, places, first_rows)
    launch(_decode_kernel, (blocks(count, tiling["BLOCK"]),), *tensors, count, int(by_occurrence), **tiling)
    return cells, groups, places, first_rows


def sort_order(cells: Tensor) -> Tensor:
    return _sort(cells).order


def unique(cells: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    distinct, groups, places, first_rows = _distinct(_sort(cells), cells.shape[1], by_occurrence=True)
    if distinct.shape[0] == cells.shape[0]:  # Every row is its own first, and its own place.
        return distinct, places, first_rows, first_rows.clone()
    return distinct, places, first_rows, places.index_select(0, groups).long()


def stride(cells: Tensor, step: Sequence[int]) -> tuple[Tensor, Tensor]:
    return _distinct(_sort(cells, step), cells.shape[1], by_occurrence=False)[:2]


def generate(
    cells: Tensor, offsets: Sequence[int], scale: Sequence[int], step: Sequence[int], box: Tensor | None = None
) -> Tensor:
    if is_one_block(offsets, scale, step):
        found = _sort(cells, step, box)
    else:
        found = _sort_moved(cells, offsets, scale, step, box, floor=False)
    return _distinct(found, cells.shape[1], by_occurrence=False)[0]
