"""What stands out from the land round it: the wide view that tells a roof from a field."""

import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from .columns import OPPOSITES, Columns, sum_of_nine
from .lows import Lows

# A walk is 2 ** this many columns long.
_DOUBLINGS = 3
# An opening has cut off an object where it falls by this many voxels, and by this share of its radius.
_LEAST_FALL = 2.5
_FALL_WITH_RADIUS = 0.08
_SMOOTHINGS = 4


def openings(columns: Columns, z: Tensor, radii: Sequence[int]) -> Iterator[Tensor]:
    """The morphological opening of `(M,)` heights, by a square of `2 * radius + 1` columns for each rising radius.

    It is the highest surface that such a square can sweep from below. It keeps a slope, and cuts off whatever is
    narrower than the square.
    """
    eroded = z
    for radius in range(1, radii[-1] + 1):
        eroded = columns.around(eroded).amin(0)
        if radius in radii:
            opened = eroded
            for _ in range(radius):
                opened = columns.around(opened).amax(0)
            yield opened


def under_objects(lows: Lows, opened: Sequence[Tensor]) -> Tensor:
    """`(M,)`: the height of the bare earth, from the `opened` lows for each radius from 1 up.

    As the square grows, the opening sinks steadily into a hill, but falls through a roof or a crown all at once.
    The ground filter SMRF finds objects by that fall. Here the next fall is taken off it, which spares ridges.
    """
    falls = [higher - lower for higher, lower in itertools.pairwise([lows.z, *opened])]
    earth = lows.z
    for radius, (fall, following) in enumerate(itertools.pairwise(falls), 1):
        is_sudden = fall - following > _LEAST_FALL + _FALL_WITH_RADIUS * radius * lows.columns.side
        earth = torch.where(is_sudden, opened[radius - 1], earth)
    # An opening is level, so what lies under an object is smoothed into the slope round it.
    is_covered = earth < lows.z
    for _ in range(_SMOOTHINGS):
        mean = sum_of_nine(lows.columns.around(earth))[0] / 9
        earth = torch.where(is_covered, torch.minimum(mean, lows.z), earth)
    return earth


def drops(lows: Lows) -> tuple[Tensor, Tensor]:
    """float32 `(9, M)` twice: how far down, and how far up, sudden steps lead on a walk in each direction.

    A step is sudden by as much as it differs from those before and after it. So slopes and hills give nothing, a
    terrace gives a drop on one side, and a roof gives one on every side. The first direction is to stay, and gives 0.
    """
    ahead = lows.columns.neighbours
    own = lows.rises
    before = -torch.stack([own[direction] for direction in OPPOSITES])
    after = own.gather(1, ahead)
    total = own - torch.minimum(torch.maximum(own, torch.minimum(before, after)), torch.maximum(before, after))
    down = (-total).clamp_(min=0)
    up = total.clamp(min=0)
    for _ in range(_DOUBLINGS):  # each walk goes on by the walk from its end
        down = torch.maximum(down, down.gather(1, ahead) - total)
        up = torch.maximum(up, up.gather(1, ahead) + total)
        total = total + total.gather(1, ahead)
        ahead = ahead.gather(1, ahead)
    return down, up


def on_both_sides(values: Tensor) -> Tensor:
    """`(9, M)` to `(M,)`: the most that two opposite directions both reach.

    A long wing drops on both sides but not at its ends, and a terrace on one side only.
    """
    opposite = torch.stack([values[direction] for direction in OPPOSITES])
    return torch.minimum(values, opposite).amax(0)
