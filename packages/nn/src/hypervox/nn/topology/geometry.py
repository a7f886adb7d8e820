"""The window of a layer."""

from collections.abc import Hashable, Sequence

from .._arguments import PerAxis, per_axis

_ANY = -(2**40)


class Geometry:
    """An immutable window: which cells of a fine set each cell of a coarse set reads.

    Coarse cell `o` reads, through tap `k`, the fine cell ``anchor + (offsets[k] - padding) * fine.spacing``. The anchor
    is `o` itself, so striding widens the spacing; with `contract` it is ``o * stride``, so striding shrinks the
    coordinates, as in a dense convolution.

    Args:
        offsets: `(K, D)` integers, dilation included, in the order of the weights.
        stride: One number, or one for each axis, as are the next.
        padding: Subtracted from every offset.
        contract: Whether coarse coordinates are divided by the stride.
        low: The least coordinate of the cells that a rule makes, if any.
        high: One more than their greatest coordinate, if any.

    Attributes:
        reach: The offsets less the padding, flat, as `hypervox.kernels` takes them.

    >>> Geometry([[0], [1], [2]], padding=1).is_symmetric
    True
    """

    def __init__(
        self,
        offsets: Sequence[Sequence[int]],
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        *,
        contract: bool = False,
        low: PerAxis | None = None,
        high: PerAxis | None = None,
    ) -> None:
        if len(offsets) == 0 or len(offsets[0]) == 0:
            raise ValueError("a geometry needs at least one offset, of at least one axis")
        self.dimension = len(offsets[0])
        self.volume = len(offsets)
        self.contract = contract
        self.offsets = tuple(per_axis(row, self.dimension, "an offset", _ANY) for row in offsets)
        self.stride = per_axis(stride, self.dimension, "stride")
        self.padding = per_axis(padding, self.dimension, "padding", _ANY)
        rows = [tuple(step - pad for step, pad in zip(row, self.padding, strict=True)) for row in self.offsets]
        self.is_symmetric = rows[::-1] == [tuple(-step for step in row) for row in rows]
        self.reach = tuple(step for row in rows for step in row)
        self._bound(low, high)

    def _bound(self, low: PerAxis | None, high: PerAxis | None) -> None:
        self.low = None if low is None else per_axis(low, self.dimension, "low", _ANY)
        self.high = None if high is None else per_axis(high, self.dimension, "high", _ANY)

    def within(self, low: PerAxis | None = None, high: PerAxis | None = None) -> "Geometry":
        """The same window with other bounds, at a cost that does not grow with its volume."""
        other = object.__new__(Geometry)
        for name in ("dimension", "volume", "contract", "offsets", "stride", "padding", "is_symmetric", "reach"):
            setattr(other, name, getattr(self, name))
        other._bound(low, high)
        return other

    def coarser(self, spacing: Sequence[int]) -> tuple[int, ...]:
        """The spacing of the coarse set, from that of the fine one."""
        return tuple(spacing) if self.contract else coarser_spacing(spacing, self.stride)

    def finer(self, spacing: Sequence[int]) -> tuple[int, ...]:
        """The spacing of the fine set, from that of the coarse one."""
        return tuple(spacing) if self.contract else finer_spacing(spacing, self.stride)

    @property
    def key(self) -> tuple[Hashable, ...]:
        """What equal geometries share, as plain values, for the name of a cached result."""
        return self.reach, self.stride, self.contract, self.low, self.high

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Geometry) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        options = f"contract={self.contract}, low={self.low}, high={self.high}"
        return f"Geometry({self.volume} offsets, stride={self.stride}, padding={self.padding}, {options})"


def coarser_spacing(spacing: Sequence[int], stride: Sequence[int]) -> tuple[int, ...]:
    if 0 in spacing:
        raise ValueError("the result of global pooling has no extent to stride over")
    return tuple(a * b for a, b in zip(spacing, stride, strict=True))


def finer_spacing(spacing: Sequence[int], stride: Sequence[int]) -> tuple[int, ...]:
    if any(a == 0 or a % b for a, b in zip(spacing, stride, strict=True)):
        raise ValueError(f"a tensor of stride {list(spacing)} cannot be upsampled by {list(stride)}")
    return tuple(a // b for a, b in zip(spacing, stride, strict=True))
