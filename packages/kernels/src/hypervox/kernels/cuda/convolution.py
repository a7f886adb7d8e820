"""Convolution as an implicit product: each tile of output rows gathers its neighbours straight into the tensor cores.

The input gradient is the same kernel on the reverse map.
"""

import functools
from collections.abc import Sequence

import torch
import triton.language as tl
from torch import Tensor

from .. import reference
from . import tiles
from .maps import output_rows, reference_parts
from .products import GROUP, TYPES, groups, multiply_add, padded, precision_of, product_options
from .runtime import Card, absent, blocks, card_of, compiles_for, kernel, launch, packed

_FINISH_BLOCK = 512
_finish_compiled: set[tuple[torch.device, torch.dtype]] = set()


@kernel
def _convolution_kernel(
    features_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    order_ptr: tl.tensor,
    neighbours_ptr: tl.tensor,
    live_ptr: tl.tensor,
    partials_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    residual_ptr: tl.tensor,
    out_ptr: tl.tensor,
    has_bias: tl.tensor,
    has_residual: tl.tensor,
    relu: tl.tensor,
    rows: tl.tensor,
    volume: tl.tensor,
    mapped: tl.tensor,
    mirrored: tl.tensor,
    partial: tl.tensor,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    TF32: tl.constexpr,
    WIDEN: tl.constexpr,
) -> None:
    # The channels are constants, which takes a division, and masks that are always true, out of the loop.
    out_blocks: tl.constexpr = (OUT + BLOCK_OUT - 1) // BLOCK_OUT
    chunks: tl.constexpr = (IN + BLOCK_IN - 1) // BLOCK_IN
    tile = tl.program_id(0) // out_blocks
    lane = tl.arange(0, TILE_ROWS)
    out_channel = tl.program_id(0) % out_blocks * BLOCK_OUT + tl.arange(0, BLOCK_OUT)[None, :]
    is_output = (out_channel < OUT) | (OUT % BLOCK_OUT == 0)
    position = tile * TILE_ROWS + lane
    itself = tl.where(mapped != 0, 0, tl.minimum(position, rows - 1))  # With no map, each row reads itself.
    neighbours_ptr += tile.to(tl.int64) * volume * TILE_ROWS
    live_ptr += tile.to(tl.int64) * (1 + volume)
    steps = tl.load(live_ptr, mapped != 0, 1) * chunks
    share = (steps + tl.num_programs(1) - 1) // tl.num_programs(1)
    first = tl.program_id(1) * share

    # Starting from anything but zeros, such as the residual, makes ptxas wait for each product in turn.
    total = tl.full((TILE_ROWS, BLOCK_OUT), 0.0, tl.float32)
    # One flat loop with no branch in it, or the loads are not pipelined.
    for step in range(first, tl.minimum(first + share, steps)):
        slot = step // chunks
        in_channel = step % chunks * BLOCK_IN + tl.arange(0, BLOCK_IN)
        is_input = (in_channel < IN) | (IN % BLOCK_IN == 0)
        source = (itself + tl.load(neighbours_ptr + slot * TILE_ROWS + lane, mapped != 0, 0))[:, None]
        gathered_ptr = features_ptr + source.to(tl.int64) * IN + in_channel[None, :]
        gathered = tl.load(gathered_ptr, (source >= 0) & is_input[None, :], 0.0)
        offset = tl.load(live_ptr + 1 + slot, mapped != 0, 0)
        matrix = tl.where(mirrored != 0, volume - 1 - offset, offset).to(tl.int64)
        within = out_channel * IN + in_channel[:, None] if TRANSPOSED else in_channel[:, None] * OUT + out_channel
        weights = tl.load(weight_ptr + matrix * (IN * OUT) + within, is_input[:, None] & is_output, 0.0)
        total = multiply_add(gathered, weights, total, TF32, WIDEN)

    inside = (position < rows)[:, None] & is_output
    row = tl.where(mapped != 0, tl.load(order_ptr + position, (position < rows) & (mapped != 0), 0), position)
    place = row.to(tl.int64)[:, None] * OUT + out_channel
    if partial != 0:
        tl.store(partials_ptr + tl.program_id(1).to(tl.int64) * rows * OUT + place, total, inside)
    else:
        if has_bias != 0:
            total += tl.load(bias_ptr + out_channel, is_output, 0.0).to(tl.float32)
        if has_residual != 0:
            total += tl.load(residual_ptr + place, inside, 0.0).to(tl.float32)
        total = tl.where((total < 0) & (relu != 0), 0.0, total)  # Unlike `maximum`, this keeps NaN.
        tl.store(out_ptr + place, total.to(out_ptr.dtype.element_ty), inside)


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


@functools.cache
def _options(precision: str, in_channels: int, out_channels: int, transposed: bool, card: Card) -> dict[str, int]:
    if groups(in_channels) * groups(out_channels) * GROUP.value**2 >= 2**31:
        raise ValueError(
            f"{in_channels} by {out_channels} channels is beyond the 2**31 weights that an offset may have"
        )
    tile = tiles.convolution_tile(precision, in_channels, out_channels, card.generation)
    return {
        "IN": groups(in_channels) * GROUP.value,
        "OUT": groups(out_channels) * GROUP.value,
        "TILE_ROWS": tiles.TILE_ROWS,
        "BLOCK_IN": tile.inputs,
        "BLOCK_OUT": tile.outputs,
        "TRANSPOSED": transposed,
        **product_options(precision, tile.warps, tile.ahead, card),
        **card.registers(tile.registers),
    }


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
    dtype = features.dtype
    device = features.device
    rows = output_rows(parts, features, volume)
    if not compiles_for(features, TYPES):
        return reference.convolution(features, weight, bias, residual, relu, reference_parts(parts), mirrored)
    card = card_of(device)
    precision = precision_of(dtype, card)
    # The input gradient's weight is stored as (K, out, in). Tensor cores take half types either way, and TF32 only so.
    transposed = precision == "tf32" or weight.stride(1) < weight.stride(2)
    options = _options(precision, in_channels, out_channels, transposed, card)
    programs = blocks(rows, tiles.TILE_ROWS) * blocks(out_channels, options["BLOCK_OUT"])
    most_steps = volume * blocks(in_channels, options["BLOCK_IN"])
    splits = tiles.convolution_splits(programs, most_steps, card.multiprocessors)

    # Rows that end inside a group go through the partials too, which spares the main kernel a variant.
    partial = splits > 1 or out_channels != options["OUT"]
    out = features.new_empty(rows, out_channels)
    partials = absent(device, torch.float32)
    if partial:
        partials = out.new_empty(splits, rows, options["OUT"], dtype=torch.float32)
    operands = padded(features), padded(weight.mT if transposed else weight)
    neighbours = parts[:3] if parts else [absent(device, torch.int32)] * 3
    terms = (out if bias is None else packed(bias), out if residual is None else packed(residual))
    epilogue = (partials, *terms, out, int(bias is not None), int(residual is not None), int(relu), rows)
    flags = (int(bool(parts)), int(mirrored), int(partial))
    launch(_convolution_kernel, (programs, splits), *operands, *neighbours, *epilogue, volume, *flags, **options)
    # The first call compiles this even if it has no use for it, so that a smaller scene later on does not stall.
    if partial or (device, dtype) not in _finish_compiled:
        grid = (blocks(out.numel(), _FINISH_BLOCK) if partial else 0,)
        launch(_finish_kernel, grid, *epilogue, out_channels, splits, BLOCK=_FINISH_BLOCK)
        _finish_compiled.add((device, dtype))
    return out
