"""What stands out from the land round it: the wide view that tells a roof from a field."""

from collections.abc import Iterator

import torch
from torch import Tensor

from .columns import OPPOSITES, Columns
from .lows import Lows

# A walk is 2 ** this many columns long.
_DOUBLINGS = 3


def openings(columns: Columns, z: Tensor, radii: tuple[int, ...]) -> Iterator[Tensor]:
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
