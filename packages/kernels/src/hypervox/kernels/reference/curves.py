"""The order of cells along Morton's or Hilbert's curve.

`steps` is int64 `(N, D)`, of which the lowest 32 bits count. Each empty level on top of Hilbert's curve turns its axes
by one place. The levels count as a multiple of `D`, so that the order of two cells does not depend on any other.
"""

import torch
from torch import Tensor

from .sets import sort_order

_WORD_BITS = 31


def _hilbert(axes: list[Tensor], bits: int) -> list[Tensor]:
    """Axes whose interleaved bits count along Hilbert's curve (Skilling, Programming the Hilbert curve, 2004)."""
    for level in range(bits - 1, 0, -1):
        below = (1 << level) - 1
        for i in range(len(axes)):
            # Where the bit is set, the first axis is mirrored below it. Elsewhere the two change places there.
            mirrored = (axes[i] >> level & 1) * below
            swapped = (axes[0] ^ axes[i]) & (mirrored ^ below)
            axes[i] = axes[i] ^ swapped
            axes[0] = axes[0] ^ (mirrored | swapped)
    for i in range(1, len(axes)):
        axes[i] = axes[i] ^ axes[i - 1]
    parity = axes[-1] >> 1
    for shift in (1, 2, 4, 8, 16):
        parity = parity ^ parity >> shift
    return [axis ^ parity for axis in axes]


def _interleaved(axes: list[Tensor], bits: int) -> list[Tensor]:
    """int32 words that hold the axes' bits in turn, highest first."""
    words: list[Tensor] = []
    for place, bit in enumerate(axis >> level & 1 for level in reversed(range(bits)) for axis in axes):
        words.append(bit if place % _WORD_BITS == 0 else torch.add(bit, words.pop(), alpha=2))
    return [word.int() for word in words]


def curve_keys(samples: Tensor, steps: Tensor, hilbert: bool) -> Tensor:
    """int32 rows that sort by sample, and then along the curve."""
    steps = steps & 2**32 - 1
    bits = max(int(steps.max()).bit_length() if len(steps) else 0, 1)
    axes = [axis.to(torch.int32 if bits < 32 else torch.int64).contiguous() for axis in steps.unbind(1)]
    if hilbert:
        turn = -bits % len(axes)
        axes = _hilbert(axes[-turn:] + axes[:-turn], bits)
    return torch.stack([samples, *_interleaved(axes, bits)], 1)


def curve_order(samples: Tensor, steps: Tensor, hilbert: bool) -> Tensor:
    return sort_order(curve_keys(samples, steps, hilbert))
