"""The weight gradient: a float32 partial per chunk of pairs, then their sum in a fixed order.

Offset `k` has the slots from ``start(k) // chunk + k`` on. That leaves room for all of its chunks, and a program finds
its pairs, and the length of a chunk, from the starts alone, which the host never reads.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import reference
from . import tiles
from .maps import output_rows, reference_parts
from .pairs import pairs_of
from .products import GROUP, TYPES, groups, multiply_add, padded, precision_of, product_options
from .runtime import Card, absent, blocks, card_of, compiles_for, kernel, launch

_SUM_BLOCK = 256
_LEAST_PAIRS = tl.constexpr(tiles.LEAST_PAIRS_PER_CHUNK)


@triton.jit
def _start(starts_ptr: tl.tensor, stride: tl.tensor, offset: tl.tensor, rows: tl.tensor) -> tl.tensor:
    """How many pairs come before an offset. A stride of 0 stands for no map: one offset, with a pair for each row."""
    offset = offset.to(tl.int64)
    return tl.where(stride != 0, tl.load(starts_ptr + offset * stride, stride != 0, 0), offset * rows)


@triton.jit
def _chunk(pairs: tl.tensor, chunks: tl.tensor) -> tl.tensor:
    return tl.maximum((pairs + chunks * _LEAST_PAIRS - 1) // (chunks * _LEAST_PAIRS), 1) * _LEAST_PAIRS


@kernel
def _partial_kernel(
    features_ptr: tl.tensor,
    gradient_ptr: tl.tensor,
    sources_ptr: tl.tensor,
    targets_ptr: tl.tensor,
    starts_ptr: tl.tensor,
    partials_ptr: tl.tensor,
    rows: tl.tensor,
    chunks: tl.tensor,
    stride: tl.tensor,
    volume: tl.tensor,
    in_groups: tl.tensor,
    out_groups: tl.tensor,
    BLOCK_IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
    BLOCK_PAIRS: tl.constexpr,
    TF32: tl.constexpr,
    WIDEN: tl.constexpr,
) -> None:
    in_channels, out_channels = in_groups * GROUP, out_groups * GROUP
    in_blocks, out_blocks = (in_channels + BLOCK_IN - 1) // BLOCK_IN, (out_channels + BLOCK_OUT - 1) // BLOCK_OUT
    out_channel = tl.program_id(0) % out_blocks * BLOCK_OUT + tl.arange(0, BLOCK_OUT)[None, :]
    in_channel = tl.program_id(0) // out_blocks % in_blocks * BLOCK_IN + tl.arange(0, BLOCK_IN)[:, None]
    slot = (tl.program_id(0) // (out_blocks * in_blocks)).to(tl.int64)

    chunk = _chunk(_start(starts_ptr, stride, volume, rows), chunks)
    mapped = stride != 0
    offset = tl.full((), 0, tl.int32)
    for first in range(1, volume, 128):
        later = first + tl.arange(0, 128)
        begun = _start(starts_ptr, stride, tl.minimum(later, volume), rows) // chunk + later <= slot
        offset += tl.sum((begun & (later < volume)).to(tl.int32), 0)
    start, end = _start(starts_ptr, stride, offset, rows), _start(starts_ptr, stride, offset + 1, rows)
    start += (slot - (start // chunk + offset)) * chunk
    count = tl.maximum(tl.minimum(end - start, chunk), 0).to(tl.int32)
    sources_ptr += start
    targets_ptr += start

    total = tl.full((BLOCK_IN, BLOCK_OUT), 0.0, tl.float32)
    for done in range(0, count, BLOCK_PAIRS):
        pair = done + tl.arange(0, BLOCK_PAIRS)
        listed = (pair < count) & mapped
        itself = start.to(tl.int32) + pair
        source = tl.where(mapped, tl.load(sources_ptr + pair, listed, 0), itself).to(tl.int64)
        target = tl.where(mapped, tl.load(targets_ptr + pair, listed, 0), itself).to(tl.int64)
        inputs_ptr = features_ptr + source[None, :] * in_channels + in_channel
        inputs = tl.load(inputs_ptr, (pair < count)[None, :] & (in_channel < in_channels), 0.0)
        outputs_ptr = gradient_ptr + target[:, None] * out_channels + out_channel
        outputs = tl.load(outputs_ptr, (pair < count)[:, None] & (out_channel < out_channels), 0.0)
        total = multiply_add(inputs, outputs, total, TF32, WIDEN)

    place = (slot * in_channels + in_channel) * out_channels + out_channel
    tl.store(partials_ptr + place, total, (in_channel < in_channels) & (out_channel < out_channels) & (count > 0))


@kernel
def _sum_kernel(
    out_ptr: tl.tensor,
    starts_ptr: tl.tensor,
    partials_ptr: tl.tensor,
    rows: tl.tensor,
    chunks: tl.tensor,
    stride: tl.tensor,
    volume: tl.tensor,
    in_groups: tl.tensor,
    out_groups: tl.tensor,
    in_channels: tl.tensor,
    out_channels: tl.tensor,
    mirrored: tl.tensor,
    BLOCK: tl.constexpr,
    BLOCK_SLOTS: tl.constexpr,
) -> None:
    size = in_groups * out_groups * (GROUP * GROUP)
    offset = tl.program_id(0) % volume
    element = tl.program_id(0) // volume * BLOCK + tl.arange(0, BLOCK)
    chunk = _chunk(_start(starts_ptr, stride, volume, rows), chunks)
    start, end = _start(starts_ptr, stride, offset, rows), _start(starts_ptr, stride, offset + 1, rows)
    first_slot = start // chunk + offset
    slots = ((end - start + chunk - 1) // chunk).to(tl.int32)
    totals = tl.full((BLOCK_SLOTS, BLOCK), 0.0, tl.float32)
    for done in range(0, slots, BLOCK_SLOTS):
        slot = done + tl.arange(0, BLOCK_SLOTS)[:, None]
        inside = (slot < slots) & (element < size)[None, :]
        totals += tl.load(partials_ptr + (first_slot + slot) * size + element[None, :], inside, 0.0)
    in_channel, out_channel = element // (out_groups * GROUP), element % (out_groups * GROUP)
    matrix = tl.where(mirrored != 0, volume - 1 - offset, offset).to(tl.int64)
    place = (matrix * in_channels + in_channel) * out_channels + out_channel
    total = tl.sum(totals, 0).to(out_ptr.dtype.element_ty)
    tl.store(out_ptr + place, total, (in_channel < in_channels) & (out_channel < out_channels))


class _Layout(NamedTuple):
    options: dict[str, int]
    programs_per_slot: int
    chunks: int
    in_groups: int
    out_groups: int


@functools.cache
def _layout(precision: str, in_channels: int, out_channels: int, card: Card) -> _Layout:
    tile = tiles.gradient_tile(precision, in_channels, out_channels, card.generation)
    options = {"BLOCK_IN": tile.inputs, "BLOCK_OUT": tile.outputs, "BLOCK_PAIRS": tile.pairs}
    options |= product_options(precision, tile.warps, tile.ahead, card) | card.registers(tile.registers)
    programs = blocks(in_channels, tile.inputs) * blocks(out_channels, tile.outputs)
    chunks = tiles.gradient_chunks(programs, card.multiprocessors)
    return _Layout(options, programs, chunks, groups(in_channels), groups(out_channels))


def weight_gradient(features: Tensor, gradient: Tensor, volume: int, parts: Sequence[Tensor], mirrored: bool) -> Tensor:
    rows = output_rows(parts, features, volume)
    if not parts and volume != 1:
        raise ValueError(f"a kernel of {volume} offsets needs a map")
    if gradient.shape[0] != rows:
        raise ValueError(f"the output has {rows} rows, but its gradient has {gradient.shape[0]}")
    if not compiles_for(features, TYPES):
        return reference.weight_gradient(features, gradient, volume, reference_parts(parts), mirrored)
    in_channels, out_channels = features.shape[1], gradient.shape[1]
    if not rows:
        return features.new_zeros((volume, in_channels, out_channels))
    if parts:
        starts, stride, sources, targets = pairs_of(parts)
    else:
        starts = absent(features.device, torch.int64)
        stride = 0
        sources = targets = absent(features.device, torch.int32)
    card = card_of(features.device)
    precision = precision_of(features.dtype, card)
    options, programs_per_slot, chunks, in_groups, out_groups = _layout(precision, in_channels, out_channels, card)
    slots = min(chunks, rows * volume // tiles.LEAST_PAIRS_PER_CHUNK) + volume
    size = in_groups * out_groups * GROUP.value**2

    partials = features.new_empty(slots, size, dtype=torch.float32)
    out = features.new_empty(volume, in_channels, out_channels)
    layout = (starts, partials, rows, chunks, stride, volume, in_groups, out_groups)
    operands = padded(features), padded(gradient), sources, targets
    launch(_partial_kernel, (slots * programs_per_slot,), *operands, *layout, **options)
    grid = (volume * blocks(size, _SUM_BLOCK),)
    launch(_sum_kernel, grid, out, *layout, in_channels, out_channels, int(mirrored), BLOCK=_SUM_BLOCK, BLOCK_SLOTS=8)
    return out
