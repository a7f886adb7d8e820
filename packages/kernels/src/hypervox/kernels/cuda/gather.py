"""Gather and reduce. `reference/gather.py` has the contract.

A thread walks one output's entries in order. The host does not know how long a segment is, so a first pass of the same
kernel reduces every whole piece of `piece` entries, counted from its segment's start. Such a piece holds exactly one
multiple of `piece`, which numbers its partial result.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import reference
from .._values import RowLists
from . import tiles
from .links import GATHER_TYPES, links_of, owner_of
from .runtime import blocks, card_of, compiles_for, kernel, launch, packed

_PLAIN, _BY_ENTRY, _BY_CHANNEL, _IF_CHOSEN = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2), tl.constexpr(3)
_WIDEST_TABLE = 512


@triton.jit
def _beats(value: tl.tensor, best: tl.tensor, best_position: tl.tensor) -> tl.tensor:
    return (best_position < 0) | (value > best) | ((value != value) & (best == best))


@kernel
def _gather_kernel(
    features_ptr: tl.tensor,
    index_ptr: tl.tensor,
    starts_ptr: tl.tensor,
    entries: tl.tensor,
    outputs: tl.tensor,
    width: tl.tensor,
    halvings: tl.tensor,
    numbers_ptr: tl.tensor,
    weights_ptr: tl.tensor,
    chosen_ptr: tl.tensor,
    partials_ptr: tl.tensor,
    tallies_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    vectors: tl.tensor,
    piece: tl.tensor,
    numbered: tl.tensor,
    weighting: tl.tensor,
    period: tl.tensor,
    use_tally: tl.tensor,
    first_pass: tl.tensor,
    MAXIMUM: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
    BLOCK_CHANNELS: tl.constexpr,
    VECTOR: tl.constexpr,
) -> None:
    """The tally of a sum is its number of terms, and that of a maximum is its position."""
    wide: tl.constexpr = partials_ptr.dtype.element_ty
    channels = vectors * VECTOR
    channel_blocks = (channels + BLOCK_CHANNELS - 1) // BLOCK_CHANNELS
    channel = tl.program_id(0) % channel_blocks * BLOCK_CHANNELS + tl.arange(0, BLOCK_CHANNELS)[None, :]
    row = (tl.program_id(0) // channel_blocks).to(tl.int64) * BLOCK_ROWS + tl.arange(0, BLOCK_ROWS)[:, None]
    owner = tl.where(row < outputs, row, -1)
    if first_pass != 0:
        owner = owner_of(row * piece, starts_ptr, outputs, width, halvings)
    listed = (owner >= 0) & (halvings != 0)
    start = tl.where(halvings != 0, tl.load(starts_ptr + owner, listed, 0), owner * width)
    end = tl.where(halvings != 0, tl.load(starts_ptr + owner + 1, listed, 0), start + width)
    start = tl.maximum(start, 0)  # Bad starts cannot be refused without waiting, but they must stay within bounds.
    length = tl.where(owner >= 0, tl.maximum(tl.minimum(end, entries) - start, 0), 0)
    pieces = tl.where(halvings != 0, length // piece, 0)
    first_piece = (start + piece - 1) // piece
    stored = owner >= 0
    if first_pass != 0:
        stored &= (row >= first_piece) & (row < first_piece + pieces)
        start += (row - first_piece) * piece
        length = tl.where(stored, piece, 0).to(tl.int64)
        pieces *= 0
    start += pieces * piece
    length -= pieces * piece

    total = tl.full((BLOCK_ROWS, BLOCK_CHANNELS), 0, wide)
    tally = tl.full((BLOCK_ROWS, BLOCK_CHANNELS), -1 if MAXIMUM else 0, tl.int32)
    for step in range(tl.max(pieces.to(tl.int32))):
        partial_place = (first_piece + step) * channels + channel
        inside = (step < pieces) & (channel < channels)
        value = tl.load(partials_ptr + partial_place, inside, 0)
        piece_tally = tl.load(tallies_ptr + partial_place, inside, -1 if MAXIMUM else 0)
        if MAXIMUM:
            wins = (piece_tally >= 0) & _beats(value, total, tally)
            total, tally = tl.where(wins, value, total), tl.where(wins, piece_tally, tally)
        else:
            total += value
            tally += piece_tally
    for step in range(tl.max(length.to(tl.int32))):
        position = start + step
        source = tl.load(index_ptr + position, step < length, -1)
        present = (source >= 0) & (source < rows)
        place = source.to(tl.int64) * channels + channel
        inside = present & (channel < channels)
        value = tl.load(features_ptr + place, inside, 0.0).to(wide)
        if MAXIMUM:
            wins = present & _beats(value, total, tally)
            total, tally = tl.where(wins, value, total), tl.where(wins, position.to(tl.int32), tally)
        else:
            number = position.to(tl.int32)
            if numbered != 0:
                number = tl.load(numbers_ptr + position, present, 0)
            if weighting == _BY_ENTRY:
                value *= tl.load(weights_ptr + number, present, 0)
            elif weighting == _BY_CHANNEL:
                value *= tl.load(weights_ptr + (number % period).to(tl.int64) * channels + channel, inside, 0)
            elif weighting == _IF_CHOSEN:
                value = tl.where(tl.load(chosen_ptr + place, inside, -1) == number, value, 0)
            total += value
            tally += present.to(tl.int32)

    result_place = row * channels + channel
    wanted = stored & (channel < channels)
    if first_pass != 0:
        tl.store(partials_ptr + result_place, total, wanted)
        tl.store(tallies_ptr + result_place, tally, wanted)
    else:
        if MAXIMUM:
            tl.store(chosen_ptr + result_place, tally, wanted & (use_tally != 0))
        elif use_tally != 0:
            terms = tl.maximum(tally, 1).to(wide)
            total = tl.div_rn(total, terms) if wide == tl.float32 else total / terms  # Else float32 is approximate.
        tl.store(out_ptr + result_place, total.to(out_ptr.dtype.element_ty), wanted)


def _reduce(
    features: Tensor, lists: RowLists, weights: Tensor | None, chosen: Tensor | None, maximum: bool, use_tally: bool
) -> Tensor:
    index, starts, numbers = lists
    if starts is None and index.shape[1] > _WIDEST_TABLE:
        starts = torch.arange(index.shape[0] + 1, dtype=torch.int32, device=index.device) * index.shape[1]
    links = links_of(index, starts)
    rows, channels = features.shape
    tile = tiles.gather_tile(channels)
    piece = tiles.gather_piece(links.entries)
    pieces = blocks(links.entries, piece) if starts is not None and links.entries >= piece else 0
    partials = features.new_empty((pieces, channels), dtype=torch.promote_types(features.dtype, torch.float32))
    tallies = index.new_empty((pieces, channels))
    out = features.new_empty((links.outputs, channels))
    weighting = _PLAIN if chosen is None else _IF_CHOSEN
    if weights is not None:
        weighting = _BY_ENTRY if weights.dim() == 1 else _BY_CHANNEL
    period = 1 if weights is None else max(weights.shape[0], 1)
    arguments = (
        packed(features),
        *links,
        tallies if numbers is None else packed(numbers),
        partials if weights is None else packed(weights),
        tallies if chosen is None else packed(chosen),
        *(partials, tallies, out, rows, channels // tile["VECTOR"], piece),
        *(int(numbers is not None), weighting.value, period, int(use_tally)),
    )
    for first_pass in (1, 0) if pieces else (0,):
        row_blocks = blocks(pieces if first_pass else links.outputs, tile["BLOCK_ROWS"])
        grid = (row_blocks * blocks(channels, tile["BLOCK_CHANNELS"]),)
        launch(
            _gather_kernel, grid, *arguments, first_pass, MAXIMUM=maximum, **tile, **card_of(out.device).registers(96)
        )
    return out


def gather_sum(features: Tensor, lists: RowLists, weights: Tensor | None, chosen: Tensor | None, mean: bool) -> Tensor:
    if not compiles_for(features, GATHER_TYPES):
        return reference.gather_sum(features, lists, weights, chosen, mean)
    return _reduce(features, lists, weights, chosen, maximum=False, use_tally=mean)


def gather_max(features: Tensor, index: Tensor, starts: Tensor | None, track: bool) -> tuple[Tensor, Tensor]:
    if not compiles_for(features, GATHER_TYPES):
        return reference.gather_max(features, index, starts, track)
    chosen = index.new_empty((links_of(index, starts).outputs if track else 0, features.shape[1]))
    return _reduce(features, (index, starts, None), None, chosen, maximum=True, use_tally=track), chosen
