"""The order along a space-filling curve: one launch for the keys, and a sort. `reference/curves.py` has the method."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .runtime import blocks, kernel, launch, packed
from .sets import row_tiling
from .sorting import argsort


@triton.jit
def _axis(steps: tl.tensor, column: tl.tensor, axis: tl.tensor) -> tl.tensor:
    return tl.sum(tl.where(column == axis, steps, 0), 1, keep_dims=True)


@triton.jit
def _hilbert(steps: tl.tensor, column: tl.tensor, bits: tl.tensor, COLUMNS: tl.constexpr) -> tl.tensor:
    for done in range(bits - 1):
        level = (bits - 1 - done).to(tl.int64)
        below = (1 << level) - 1
        for axis in range(COLUMNS):
            own = _axis(steps, column, axis)
            mirrored = (own >> level & 1) * below
            swapped = (_axis(steps, column, 0) ^ own) & (mirrored ^ below)
            steps ^= tl.where(column == axis, swapped, 0) ^ tl.where(column == 0, mirrored | swapped, 0)
    for axis in range(1, COLUMNS):
        steps ^= tl.where(column == axis, _axis(steps, column, axis - 1), 0)
    parity = _axis(steps, column, COLUMNS - 1) >> 1
    for doubling in tl.static_range(5):
        parity ^= parity >> (1 << doubling)
    return steps ^ parity


@kernel
def _curve_kernel(
    samples_ptr: tl.tensor,
    steps_ptr: tl.tensor,
    words_ptr: tl.tensor,
    count: tl.tensor,
    hilbert: tl.tensor,
    COLUMNS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]
    column = tl.arange(0, WIDTH)[None, :]
    inside = (row < count) & (column < COLUMNS)
    steps = tl.load(steps_ptr + row * COLUMNS + column, inside, 0) & (2**32 - 1)
    # The keys do not depend on how many empty levels are skipped, so each block counts its own.
    bits = tl.sum((tl.max(steps) >> tl.arange(0, 32).to(tl.int64) != 0).to(tl.int32))
    if hilbert != 0:
        turned = tl.load(steps_ptr + row * COLUMNS + (column + bits) % COLUMNS, inside, 0) & (2**32 - 1)
        steps = _hilbert(turned, column, bits, COLUMNS)

    # A key is the sample, and then 32 levels of interleaved bits, in words of 64.
    WORDS: tl.constexpr = COLUMNS // 2 + 1
    sample = tl.load(samples_ptr + row, row < count, 0).to(tl.int64)
    for word in range(WORDS):
        spread = tl.full((BLOCK, WIDTH), 0, tl.int64)
        for level in range(bits):
            place = (level * COLUMNS + COLUMNS - 1 - column - 64 * (WORDS - 1 - word)).to(tl.int64)
            spread |= tl.where(
                (column < COLUMNS) & (place >= 0) & (place < 64), (steps >> level & 1) << (place & 63), 0
            )
        # Words are compared with their signs.
        key = tl.sum(spread, 1, keep_dims=True) ^ tl.where(word == 0, sample << 32, -(2**63))
        tl.store(words_ptr + word * count.to(tl.int64) + row, key, row < count)


def curve_order(samples: Tensor, steps: Tensor, hilbert: bool) -> Tensor:
    count, dimension = steps.shape
    words = steps.new_empty((dimension // 2 + 1, count), dtype=torch.int64)
    tiling = row_tiling(dimension, 512)
    grid = (blocks(count, tiling["BLOCK"]),)
    launch(_curve_kernel, grid, packed(samples), packed(steps), words, count, int(hilbert), **tiling)
    return argsort(words)
