"""The gradient of the weights of a gathered sum. `reference/gather.py` has the contract."""

import torch
import triton.language as tl
from torch import Tensor

from .. import reference
from . import tiles
from .links import GATHER_TYPES, links_of, owner_of
from .runtime import blocks, compiles_for, kernel, launch, packed

_ROWS_PER_PARTIAL = 1024


@kernel
def _entry_products_kernel(
    features_ptr: tl.tensor,
    gradient_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    vectors: tl.tensor,
    index_ptr: tl.tensor,
    starts_ptr: tl.tensor,
    entries: tl.tensor,
    outputs: tl.tensor,
    width: tl.tensor,
    halvings: tl.tensor,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
    VECTOR: tl.constexpr,
) -> None:
    wide: tl.constexpr = out_ptr.dtype.element_ty
    channels = vectors * VECTOR
    position = tl.program_id(0).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)
    owner = owner_of(position, starts_ptr, outputs, width, halvings)[:, None]
    source = tl.load(index_ptr + position, position < entries, -1).to(tl.int64)[:, None]
    present = (source >= 0) & (source < rows) & (owner >= 0)
    totals = tl.full((BLOCK_ROWS, BLOCK_CHANNELS), 0, wide)
    for first in range(0, channels, BLOCK_CHANNELS):
        channel = first + tl.arange(0, BLOCK_CHANNELS)[None, :]
        inside = present & (channel < channels)
        value = tl.load(features_ptr + source * channels + channel, inside, 0.0).to(wide)
        totals += value * tl.load(gradient_ptr + owner * channels + channel, inside, 0.0).to(wide)
    tl.store(out_ptr + position, tl.sum(totals, 1), position < entries)


@kernel
def _channel_products_kernel(
    features_ptr: tl.tensor,
    gradient_ptr: tl.tensor,
    partials_ptr: tl.tensor,
    rows: tl.tensor,
    vectors: tl.tensor,
    index_ptr: tl.tensor,
    outputs: tl.tensor,
    width: tl.tensor,
    ROWS_PER_PARTIAL: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
    VECTOR: tl.constexpr,
) -> None:
    wide: tl.constexpr = partials_ptr.dtype.element_ty
    channels = vectors * VECTOR
    channel_blocks = (channels + BLOCK_CHANNELS - 1) // BLOCK_CHANNELS
    channel = tl.program_id(0) % channel_blocks * BLOCK_CHANNELS + tl.arange(0, BLOCK_CHANNELS)
    partial = (tl.program_id(0) // channel_blocks).to(tl.int64)
    column, start = partial % width, partial // width * ROWS_PER_PARTIAL
    totals = tl.full((BLOCK_ROWS, BLOCK_CHANNELS), 0, wide)
    for done in range(0, tl.minimum(outputs - start, ROWS_PER_PARTIAL).to(tl.int32), BLOCK_ROWS):
        output = start + done + tl.arange(0, BLOCK_ROWS)[:, None]
        source = tl.load(index_ptr + output * width + column, output < outputs, -1).to(tl.int64)
        inside = (source >= 0) & (source < rows) & (channel < channels)[None, :]
        value = tl.load(features_ptr + source * channels + channel[None, :], inside, 0.0).to(wide)
        totals += value * tl.load(gradient_ptr + output * channels + channel[None, :], inside, 0.0).to(wide)
    tl.store(partials_ptr + partial * channels + channel, tl.sum(totals, 0), channel < channels)


def gather_products(
    features: Tensor, gradient: Tensor, index: Tensor, starts: Tensor | None, per_channel: bool
) -> Tensor:
    if not compiles_for(features, GATHER_TYPES):
        return reference.gather_products(features, gradient, index, starts, per_channel)
    links = links_of(index, starts)
    rows, channels = features.shape
    tile = tiles.gather_tile(channels)
    wide = torch.promote_types(features.dtype, torch.float32)
    shape = (blocks(links.outputs, _ROWS_PER_PARTIAL), links.width, channels) if per_channel else (links.entries,)
    out = features.new_empty(shape, dtype=wide)
    arguments = (packed(features), packed(gradient), out, rows, channels // tile["VECTOR"])
    if not per_channel:
        launch(_entry_products_kernel, (blocks(links.entries, tile["BLOCK_ROWS"]),), *arguments, *links, **tile)
        return out
    grid = (shape[0] * links.width * blocks(channels, tile["BLOCK_CHANNELS"]),)
    table = (links.index_ptr, links.outputs, links.width)
    launch(_channel_products_kernel, grid, *arguments, *table, ROWS_PER_PARTIAL=_ROWS_PER_PARTIAL, **tile)
    return out.sum(0)
