"""How the work is cut up. Nothing here is timed at run time.

A tile depends on the card, the precision and the channels alone, so a change in the number of points compiles nothing.
Only the grid, which costs nothing to change, follows the points.
"""

import math
from typing import NamedTuple

from .runtime import TURING, blocks, power_of_two

TILE_ROWS = 128
"""The output rows of a convolution's tile, which share one list of live offsets."""

LEAST_PAIRS_PER_CHUNK = 256


class Tile(NamedTuple):
    inputs: int  # Channels.
    outputs: int
    warps: int
    ahead: int  # How many steps the loads run ahead of the product.
    registers: int | None = None  # A cap per thread.


class GradientTile(NamedTuple):
    inputs: int
    outputs: int
    pairs: int
    warps: int
    ahead: int
    registers: int | None = None


# Per precision: the widths on offer for the input and the output channels.
_WIDTHS = {"half": ((16, 32, 64), (32, 64, 128)), "tf32": ((16, 32), (32, 64)), "ieee": ((16,), (32, 64))}
_GRADIENT_WIDTHS = {"half": ((32, 64, 128), (32, 64, 128)), "tf32": ((32, 64), (32, 64)), "ieee": ((32, 64), (32, 64))}
_GRADIENT_PAIRS = {"half": 64, "tf32": 32, "ieee": 16}

_LEAST_STEPS_PER_SPLIT = 8
_MOST_SPLITS = 8
_PROGRAMS_PER_MULTIPROCESSOR = 4
_LEAST_ENTRIES_PER_PIECE = 32
_NORM_ROWS = 64
_NORM_CHANNELS = 32
_MOST_NORM_PIECES = 192


def _width(channels: int, widths: tuple[int, ...]) -> int:
    """The widest tile that pads the channels by at most a third."""
    fitting = [width for width in widths if 3 * blocks(channels, width) * width <= 4 * channels]
    return max(fitting, default=widths[0])


def convolution_tile(precision: str, in_channels: int, out_channels: int, generation: int) -> Tile:
    in_widths, out_widths = _WIDTHS[precision]
    inputs = max((width for width in in_widths if in_channels % width == 0), default=_width(in_channels, in_widths))
    outputs = _width(out_channels, out_widths)
    warps = 8 if outputs == out_widths[-1] else 4
    # The caps let two wide tiles, or three narrow ones, share a multiprocessor. Before Hopper the operands pass through
    # registers, and a wide tile or 64 inputs would spill.
    capped = precision == "half" and (generation == 9 or (generation == 8 and inputs < 64 and warps == 4))
    return Tile(inputs, outputs, warps, 2, {8: 128, 4: 168}[warps] if capped and outputs > 32 else None)


def int8_tile(in_channels: int, out_channels: int) -> Tile:
    return Tile(_width(in_channels, (32, 64)), _width(out_channels, (32, 64)), 8, 2, 168)


def convolution_splits(programs: int, most_steps: int, multiprocessors: int) -> int:
    """Into how many pieces each tile's loop is cut, to occupy a card that has more multiprocessors than tiles."""
    return max(min(multiprocessors // max(programs, 1), most_steps // _LEAST_STEPS_PER_SPLIT, _MOST_SPLITS), 1)


def gradient_tile(precision: str, in_channels: int, out_channels: int, generation: int) -> GradientTile:
    in_widths, out_widths = _GRADIENT_WIDTHS[precision]
    inputs, outputs = _width(in_channels, in_widths), _width(out_channels, out_widths)
    warps = 8 if inputs * outputs > 64 * 128 else 4
    return GradientTile(inputs, outputs, _GRADIENT_PAIRS[precision], warps, 2, 168 if generation == TURING else None)


def gradient_chunks(programs_per_chunk: int, multiprocessors: int) -> int:
    """The most chunks that the pairs are cut into: enough to fill the card, and no more, as each leaves a partial."""
    return blocks(_PROGRAMS_PER_MULTIPROCESSOR * multiprocessors, max(programs_per_chunk, 1))


def gather_tile(channels: int) -> dict[str, int]:
    """Kernels take the channels in units of `VECTOR`, from which the compiler learns how rows are aligned."""
    if channels % 8 == 0:
        return {"BLOCK_ROWS": 32, "BLOCK_CHANNELS": 32, "VECTOR": 8}
    rows, width = (64, 4) if channels < 8 else (16, 32)
    return {"BLOCK_ROWS": rows, "BLOCK_CHANNELS": width, "VECTOR": 1}


def gather_piece(entries: int) -> int:
    """How many entries of a long segment one thread reduces. The root evens out the lengths of the two passes."""
    return max(power_of_two(math.isqrt(entries) // 4), _LEAST_ENTRIES_PER_PIECE)


def norm_tile(channels: int) -> dict[str, int]:
    return {"ROWS": _NORM_ROWS, "CHANNELS": _NORM_CHANNELS, "VECTOR": 1 if channels % 8 else 8, "num_warps": 8}


def norm_grid(rows: int, channels: int, multiprocessors: int) -> tuple[int, int]:
    """Blocks of channels, and pieces of the rows. Every program reads the sums of every piece, so those are few."""
    across = blocks(channels, _NORM_CHANNELS)
    return across, max(min(blocks(rows, _NORM_ROWS), 2 * multiprocessors // across, _MOST_NORM_PIECES), 1)
