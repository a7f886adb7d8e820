"""Convolution as an implicit product: each tile of output rows gathers its neighbours straight into the tensor cores.

The input gradient is the same kernel on the reverse map.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import reference
from . import tiles
from .maps import tiles_of
from .products import GROUP, TYPES, WIDEN_OPERANDS, groups, padded, precision_of
from .runtime import blocks, card_of, kernel, launch, packed

_FINISH_BLOCK = 512
_finish_compiled: set[tuple[torch.device, torch.dtype]] = set()


@triton.jit
def _rows(order_ptr: tl.tensor, position: tl.tensor, rows: tl.tensor, mapped: tl.tensor) -> tl.tensor:
    # The last tile repeats the last row, which keeps a mask out of the loop.
    clamped = tl.minimum(position, rows - 1)
    return tl.where(mapped != 0, tl.load(order_ptr + clamped, mapped != 0, 0), clamped)


@kernel
def _convolution_kernel(
    features_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    table_ptr: tl.tensor,
    order_ptr: tl.tensor,
    live_ptr: tl.tensor,
    partials_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    residual_ptr: tl.tensor,
    out_ptr: tl.tensor,
    has_bias: tl.tensor,
    has_residual: tl.tensor,
    relu: tl.tensor,
    rows: tl.tensor,
    in_groups: tl.tensor,
    out_groups: tl.tensor,
    volume: tl.tensor,
    mapped: tl.tensor,
    mirrored: tl.tensor,
    partial: tl.tensor,
    TILE_ROWS: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
    TF32: tl.constexpr,
) -> None:
    in_channels, out_channels = in_groups * GROUP, out_groups * GROUP
    out_blocks = (out_channels + BLOCK_OUT - 1) // BLOCK_OUT
    tile = tl.program_id(0) // out_blocks
    out_channel = tl.program_id(0) % out_blocks * BLOCK_OUT + tl.arange(0, BLOCK_OUT)[None, :]
    position = tile * TILE_ROWS + tl.arange(0, TILE_ROWS)
    row = _rows(order_ptr, position, rows, mapped)
    neighbours_ptr = table_ptr + row.to(tl.int64) * volume
    live_ptr += tile.to(tl.int64) * (1 + volume)
    chunks = (in_channels + BLOCK_IN - 1) // BLOCK_IN
    steps = tl.load(live_ptr, mapped != 0, 1) * chunks
    share = (steps + tl.num_programs(1) - 1) // tl.num_programs(1)
    first = tl.program_id(1) * share

    # Starting from anything but zeros, such as the residual, makes ptxas wait for each product in turn.
    total = tl.full((TILE_ROWS, BLOCK_OUT), 0.0, tl.float32)
    # One flat loop with no branch in it, or the loads are not pipelined.
    for step in range(first, tl.minimum(first + share, steps)):
        offset = tl.load(live_ptr + 1 + step // chunks, mapped != 0, 0)
        source = tl.where(mapped != 0, tl.load(neighbours_ptr + offset, mapped != 0, 0), row)[:, None]
        in_channel = step % chunks * BLOCK_IN + tl.arange(0, BLOCK_IN)
        gathered_ptr = features_ptr + source.to(tl.int64) * in_channels + in_channel[None, :]
        gathered = tl.load(gathered_ptr, (source >= 0) & (in_channel < in_channels)[None, :], 0.0)
        matrix = tl.where(mirrored != 0, volume - 1 - offset, offset).to(tl.int64)
        if TF32:  # Tensor cores cannot transpose 32-bit operands, so the weight comes as (K, out, in).
            within = out_channel * in_channels + in_channel[:, None]
        else:
            within = in_channel[:, None] * out_channels + out_channel
        weights_ptr = weight_ptr + matrix * in_channels * out_channels + within
        weights = tl.load(weights_ptr, (in_channel < in_channels)[:, None] & (out_channel < out_channels), 0.0)
        if WIDEN_OPERANDS:
            gathered, weights = gathered.to(tl.float32), weights.to(tl.float32)
        total = tl.dot(gathered, weights, total, input_precision="tf32" if TF32 else "ieee")

    inside = (position < rows)[:, None] & (out_channel < out_channels)
    # Each branch reads the rows again: kept through the loop in every layout, they would halve the occupancy.
    if partial != 0:
        partials_ptr += tl.program_id(1).to(tl.int64) * rows * out_channels
        start = _rows(order_ptr, position, rows, mapped).to(tl.int64)[:, None] * out_channels
        tl.store(partials_ptr + start + out_channel, total, inside)
    else:
        start = _rows(order_ptr, position, rows, mapped).to(tl.int64)[:, None] * out_channels
        if has_bias != 0:
            total += tl.load(bias_ptr + out_channel, out_channel < out_channels, 0.0).to(tl.float32)
        if has_residual != 0:
            total += tl.load(residual_ptr + start + out_channel, inside, 0.0).to(tl.float32)
        total = tl.where((total < 0) & (relu != 0), 0.0, total)  # Unlike `maximum`, this keeps NaN.
        tl.store(out_ptr + start + out_channel, total.to(out_ptr.dtype.element_ty), inside)


@kernel
def _finish_kernel(
    partials_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    residual_ptr: tl.tensor,
    out_ptr: tl.tensor,
    has_bias: tl.tensor,
    has_residual: tl.tensor,
    relu: tl.tensor,
    rows: tl.tensor,
    channels: tl.tensor,
    splits: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    place = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    row, channel = place // channels, place % channels
    padded_channels = (channels + GROUP - 1) // GROUP * GROUP
    total = tl.full((BLOCK,), 0.0, tl.float32)
    for _ in range(splits):
        total += tl.load(partials_ptr + row * padded_channels + channel, row < rows, 0.0)
        partials_ptr += rows.to(tl.int64) * padded_channels
    total += tl.load(bias_ptr + channel, has_bias != 0, 0.0).to(tl.float32)
    total += tl.load(residual_ptr + place, (row < rows) & (has_residual != 0), 0.0).to(tl.float32)
    total = tl.where((total < 0) & (relu != 0), 0.0, total)
    tl.store(out_ptr + place, total.to(out_ptr.dtype.element_ty), row < rows)


def convolution(
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    relu: bool,
    parts: Sequence[Tensor],
    mirrored: bool,
) -> Tensor:
    volume, in_channels, out_channels = weight.shape
    if parts:
        tiles_of(parts).check(features, volume)
    if features.dtype not in TYPES:
        return reference.convolution(features, weight, bias, residual, relu, parts[:1], mirrored)
    in_groups, out_groups = groups(in_channels), groups(out_channels)
    if in_groups * out_groups * GROUP.value**2 >= 2**31:
        raise ValueError(
            f"{in_channels} by {out_channels} channels is beyond the 2**31 weights that an offset may have"
        )
    rows = (parts[0] if parts else features).shape[0]
    precision, card = precision_of(features.dtype), card_of(features.device)
    tile = tiles.convolution_tile(precision, in_channels, out_channels, card.generation)
    programs = blocks(rows, tiles.TILE_ROWS) * blocks(out_channels, tile.outputs)
    most_steps = volume * blocks(in_channels, tile.inputs)
    splits = tiles.convolution_splits(programs, most_steps, card.multiprocessors)

    # Rows that end inside a group go through the partials too, which spares the main kernel a variant.
    partial = splits > 1 or out_channels % GROUP.value != 0
    out = features.new_empty((rows, out_channels))
    partials = out.new_empty((splits, rows, out_groups * GROUP.value) if partial else 0, dtype=torch.float32)
    terms = (out if bias is None else packed(bias), out if residual is None else packed(residual))
    ending = (partials, *terms, out, int(bias is not None), int(residual is not None), int(relu), rows)
    launch(
        _convolution_kernel,
        (programs, splits),
        padded(features),
        padded(weight.mT if precision == "tf32" else weight),
        *(parts[:3] if parts else [out.new_empty(0, dtype=torch.int32)] * 3),
        *ending,
        in_groups,
        out_groups,
        volume,
        int(bool(parts)),
        int(mirrored),
        int(partial),
        TILE_ROWS=tiles.TILE_ROWS,
        BLOCK_IN=tile.inputs,
        BLOCK_OUT=tile.outputs,
        TF32=precision == "tf32",
        num_warps=tile.warps,
        maxnreg=tile.registers,
        num_stages=3 * tile.ahead + 1,  # Triton shares the stages among the chain of offset, neighbour and features.
    )
    # The first call compiles this even if it has no use for it, so that a smaller scene later on does not stall.
    if partial or (out.device, out.dtype) not in _finish_compiled:
        grid = (blocks(out.numel(), _FINISH_BLOCK) if partial else 0,)
        launch(_finish_kernel, grid, *ending, out_channels, splits, BLOCK=_FINISH_BLOCK)
        _finish_compiled.add((out.device, out.dtype))
    return out
