"""Convolution of bytes on int8 tensor cores, over the tiles of the floating-point convolution.

Those cores take signed bytes, so the codes are read less 128, and an absent neighbour as the zero point. What that
adds for each live offset is known beforehand, and is taken away at the end.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import reference
from .._values import Epilogue
from . import tiles
from .maps import output_rows, reference_parts
from .products import stages
from .runtime import TURING, absent, blocks, card_of, kernel, launch, packed

_GROUP = 16  # Channels in one vector load.
_RECODE_BLOCK = 1024


@triton.jit
def _store(
    out_ptr: tl.tensor,
    values: tl.tensor,
    encoding_ptr: tl.tensor,
    channels: tl.tensor,
    inside: tl.tensor,
    exists: tl.tensor,
) -> None:
    if out_ptr.dtype.element_ty == tl.uint8:
        values = values * tl.load(encoding_ptr, exists) + tl.load(encoding_ptr + channels, exists)
        values = tl.minimum(tl.where(values > 0, values, 0.0), 255.0)
        # Floats from 2**23 up are whole, so the sum rounds to the nearest, and its low bits are the code.
        tl.store(out_ptr, (values + 8388608.0).to(tl.int32, bitcast=True).to(tl.uint8), inside)
    else:
        tl.store(out_ptr, values, inside)


@kernel
def _recode_kernel(
    values_ptr: tl.tensor,
    decoding_ptr: tl.tensor,
    encoding_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    channels: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    place = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = place < rows.to(tl.int64) * channels
    channel = place % channels
    values = tl.load(values_ptr + place, inside).to(tl.float32)
    if values_ptr.dtype.element_ty == tl.uint8:
        values = values * tl.load(decoding_ptr + channel) + tl.load(decoding_ptr + channels + channel)
    _store(out_ptr + place, values, encoding_ptr + channel, channels, inside, inside)


@kernel
def _int8_kernel(
    codes_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    starts_ptr: tl.tensor,
    zero_point_ptr: tl.tensor,
    order_ptr: tl.tensor,
    neighbours_ptr: tl.tensor,
    live_ptr: tl.tensor,
    scale_ptr: tl.tensor,
    offset_ptr: tl.tensor,
    residual_ptr: tl.tensor,
    decoding_ptr: tl.tensor,
    encoding_ptr: tl.tensor,
    out_ptr: tl.tensor,
    has_residual: tl.tensor,
    relu: tl.tensor,
    rows: tl.tensor,
    volume: tl.tensor,
    mapped: tl.tensor,
    mirrored: tl.tensor,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    BLOCK_IN: tl.constexpr,
    BLOCK_OUT: tl.constexpr,
) -> None:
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
    slots = tl.load(live_ptr, mapped != 0, 1)

    sums = tl.full((TILE_ROWS, BLOCK_OUT), 0, tl.int32)
    for step in range(slots * chunks):
        slot = step // chunks
        in_channel = step % chunks * BLOCK_IN + tl.arange(0, BLOCK_IN)
        is_input = (in_channel < IN) | (IN % BLOCK_IN == 0)
        source = (itself + tl.load(neighbours_ptr + slot * TILE_ROWS + lane, mapped != 0, 0))[:, None]
        gathered = tl.load(
            codes_ptr + source.to(tl.int64) * IN + in_channel[None, :], (source >= 0) & is_input[None, :], 0
        )
        gathered = tl.where(source >= 0, gathered, tl.load(zero_point_ptr + in_channel, is_input, 0)[None, :])
        offset = tl.load(live_ptr + 1 + slot, mapped != 0, 0)
        matrix = tl.where(mirrored != 0, volume - 1 - offset, offset).to(tl.int64)
        weights_ptr = weight_ptr + (matrix * OUT + out_channel) * IN + in_channel[:, None]
        weights = tl.load(weights_ptr, is_input[:, None] & is_output, 0)
        sums = tl.dot((gathered ^ 128).to(tl.int8), weights, sums, out_dtype=tl.int32)
    start = tl.full((1, BLOCK_OUT), 0, tl.int32)
    for live_slot in range(slots):
        tap = tl.load(live_ptr + 1 + live_slot, mapped != 0, 0)
        tap = tl.where(mirrored != 0, volume - 1 - tap, tap)
        start += tl.load(starts_ptr + tap.to(tl.int64) * OUT + out_channel, is_output, 0)

    inside = (position < rows)[:, None] & is_output
    row = tl.where(mapped != 0, tl.load(order_ptr + position, (position < rows) & (mapped != 0), 0), position)
    place = row.to(tl.int64)[:, None] * OUT + out_channel
    is_added = is_output & (has_residual != 0)
    shift = tl.load(offset_ptr + out_channel, is_output) + tl.load(decoding_ptr + OUT + out_channel, is_added, 0.0)
    values = (sums + start).to(tl.float32) * tl.load(scale_ptr + out_channel, is_output) + shift
    added = tl.load(residual_ptr + place, inside & is_added, 0).to(tl.float32)
    values += added * tl.load(decoding_ptr + out_channel, is_added, 0.0)
    values = tl.where((values < 0) & (relu != 0), 0.0, values)
    _store(out_ptr + place, values, encoding_ptr + out_channel, OUT, inside, is_output)


def _padded(values: Tensor) -> Tensor:
    return packed(
        torch.nn.functional.pad(values, (0, -values.shape[-1] % _GROUP)) if values.shape[-1] % _GROUP else values
    )


def pack_int8(weight: Tensor, zero_point: Tensor) -> list[Tensor]:
    """The `(K, out, in)` weight, each offset's correction for the zero points, and those."""
    starts = -(weight * (zero_point - 128)[:, None]).sum(1, dtype=torch.int32)
    padding = (0, -len(zero_point) % _GROUP)
    return [
        torch.nn.functional.pad(weight.mT, padding).contiguous(),
        starts,
        torch.nn.functional.pad(zero_point, padding).byte(),
    ]


def _or_absent(part: Tensor | None, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    return absent(device, dtype) if part is None else packed(part)


def recode(values: Tensor, decoding: Tensor | None, encoding: Tensor | None) -> Tensor:
    out = values.new_empty(values.shape, dtype=torch.float32 if encoding is None else torch.uint8)
    tensors = (packed(values), _or_absent(decoding, out.device), _or_absent(encoding, out.device), out)
    grid = (blocks(out.numel(), _RECODE_BLOCK),)
    launch(_recode_kernel, grid, *tensors, *values.shape, BLOCK=_RECODE_BLOCK, enable_fp_fusion=False)
    return out


def int8_convolution(
    codes: Tensor, weights: Sequence[Tensor], epilogue: Epilogue, parts: Sequence[Tensor], mirrored: bool
) -> Tensor:
    volume, out_channels, in_channels = weights[0].shape
    device = codes.device
    rows = output_rows(parts, codes, volume)
    card = card_of(device)
    if card.generation == TURING:  # Triton has no int8 products there.
        plain = [weights[0].mT, weights[2].int()]
        return reference.int8_convolution(_padded(codes), plain, epilogue, reference_parts(parts), mirrored)
    scale, offset, residual, decoding, relu, encoding = epilogue
    out = codes.new_empty(rows, out_channels, dtype=torch.float32 if encoding is None else torch.uint8)
    tile = tiles.int8_tile(in_channels, out_channels)
    launch(
        _int8_kernel,
        (blocks(rows, tiles.TILE_ROWS) * blocks(out_channels, tile.outputs),),
        _padded(codes),
        *map(packed, weights),
        *(parts[:3] if parts else [absent(device, torch.int32)] * 3),
        *(packed(scale), packed(offset), _or_absent(residual, device, torch.uint8)),
        *(_or_absent(decoding, device), _or_absent(encoding, device), out),
        *(int(residual is not None), int(relu), rows, volume, int(bool(parts)), int(mirrored)),
        IN=in_channels,
        OUT=out_channels,
        TILE_ROWS=tiles.TILE_ROWS,
        BLOCK_IN=tile.inputs,
        BLOCK_OUT=tile.outputs,
        num_warps=tile.warps,
        num_stages=stages(tile.ahead, card),
        enable_fp_fusion=False,  # So that the bytes are the CPU's.
        **card.registers(tile.registers),
    )
    return out
