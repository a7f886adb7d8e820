"""The lowest point of each column, which is all that the features know of the terrain.

A point's place is packed into one number, its key: the height first, then x and y. So the lowest point of a column is
the least of its keys, and that of a wider column is the least of its parts'. Neither depends on the points' order.
"""

from functools import cached_property

import torch
from torch import Tensor

from .columns import OPPOSITES, STEPS, Columns
from .grid import ALIGNMENT

# The steps to a voxel in which a key holds the height, and x and y. Those two count from an aligned corner.
_HEIGHT_STEPS = 256
_PLAN_STEPS = 16
_PLAN_RANGE = ALIGNMENT * _PLAN_STEPS
# A low point that lies this many voxels under a hard surface is a false echo.
_PIT_DEPTH = 2.0


def keys_of(positions: Tensor) -> Tensor:
    """float64 `(N, 3)` to `(N,)`."""
    x, y, z = positions.unbind(1)
    keys = (z * _HEIGHT_STEPS).floor_()
    for axis in (x, y):
        keys = keys.mul_(_PLAN_RANGE).add_(_split((axis * _PLAN_STEPS).floor_(), _PLAN_RANGE)[1])
    return keys


def _split(values: Tensor, divisor: int) -> tuple[Tensor, Tensor]:
    """`divmod`, by operations that are quick and that export."""
    quotient = (values / divisor).floor_()
    return quotient, torch.sub(values, quotient, alpha=divisor)


class Lows:
    """The lowest point of each of `M` columns. Lengths are in voxels.

    Attributes:
        x, y: float32 `(M,)`, from the aligned corner below the column.
        z: float64 `(M,)`.
    """

    def __init__(self, columns: Columns, keys: Tensor) -> None:
        self.columns = columns
        self.keys = keys
        rest, y = _split(keys, _PLAN_RANGE)
        z, x = _split(rest, _PLAN_RANGE)
        self.x = (x.float() + 0.5) / _PLAN_STEPS
        self.y = (y.float() + 0.5) / _PLAN_STEPS
        self.z = (z + 0.5) / _HEIGHT_STEPS

    @classmethod
    def of_rows(cls, columns: Columns, keys: Tensor) -> "Lows":
        return cls(columns, columns.least_of_rows(keys))

    def widened(self) -> "Lows":
        """The lows of the columns that are twice as wide."""
        return Lows.of_rows(self.columns.widened(2 * self.columns.side), self.keys)

    @cached_property
    def rises(self) -> Tensor:
        """float32 `(9, M)`: how far above each low point those round it lie. An absent one gives 0."""
        return self.columns.around(self.z).sub_(self.z).float()

    def offsets(self) -> list[Tensor]:
        """As `rises`, along x and along y. Those of absent columns mean nothing."""
        side = self.columns.side
        found = []
        for axis, steps in zip((self.x, self.y), zip(*STEPS, strict=True), strict=True):
            within = _split(axis, side)[1]
            found.append(self.columns.around(within).sub_(within).add_(within.new_tensor(steps)[:, None] * side))
        return found

    def raised(self, lift: Tensor) -> "Lows":
        return Lows(self.columns, self.keys + (lift.double() * _HEIGHT_STEPS).floor_() * _PLAN_RANGE**2)

    def without_pits(self) -> "Lows":
        """These lows, but those that lie deep under a hard surface are raised onto it.

        Each of four lines through a column gives a height for it, midway between its two neighbours. On a hard surface
        of any slope most of the four agree. In a canopy they do not, so a lone echo from the forest's floor stays.
        """
        rises = torch.where(self.columns.is_present, self.rises, torch.inf).unbind()
        middles = []
        for one, other in enumerate(OPPOSITES):
            if one < other:
                middle = (rises[one] + rises[other]) / 2
                middles.append(torch.where(middle < torch.inf, middle, torch.minimum(rises[one], rises[other])))
        a, b, c, d = middles
        second = torch.minimum(
            torch.maximum(torch.minimum(a, b), torch.minimum(c, d)),
            torch.minimum(torch.maximum(a, b), torch.maximum(c, d)),
        )
        tolerance = 0.3 + 0.05 * self.columns.side
        agreeing = ((torch.stack(middles) - second).abs_() < tolerance).float().sum(0)
        # At the foot of a wall three lines agree too, but only one end of each is high.
        higher = (torch.stack(rises[1:]) > second / 2).float().sum(0)
        return self.raised(torch.where((agreeing >= 3) & (higher >= 6) & (second > _PIT_DEPTH), second, 0.0))

    def supported(self) -> "Lows":
        """These lows, but none is more than a pit's depth under its lowest neighbour but one."""
        least = second = torch.full_like(self.rises[0], torch.inf)
        for rise in torch.where(self.columns.is_present, self.rises, torch.inf).unbind()[1:]:
            second = torch.minimum(second, torch.maximum(least, rise))
            least = torch.minimum(least, rise)
        return self.raised(torch.where(second < torch.inf, second - _PIT_DEPTH, 0.0).clamp_(min=0))
