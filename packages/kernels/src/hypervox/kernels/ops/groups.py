"""Reductions over rows that carry the number of their group. They stand on `segments` and `gather_reduce`."""

import math
from typing import Literal

import torch
from torch import Tensor

from .._registry import is_traced
from ..internals import assert_async, check_value
from .gather_reduce import gather_reduce, segments

_REDUCTIONS = ("sum", "mean", "min", "max", "std")


class _Grouped:
    """The values as a matrix, and their groups."""

    def __init__(self, values: Tensor, groups: Tensor, count: int | None) -> None:
        if groups.is_floating_point() or groups.is_complex() or groups.dtype == torch.bool:
            raise TypeError(f"groups must be integers, not {groups.dtype}")
        if values.dim() == 0 or groups.dim() != 1:
            raise ValueError(f"groups of shape {tuple(groups.shape)} do not fit values of shape {tuple(values.shape)}")
        check_value(groups.shape[0] == values.shape[0], lambda: "groups do not fit the values: each row needs one")
        groups = groups.long().clamp(min=-1)
        if count is None or not is_traced(groups):
            needed = int(torch.nn.functional.pad(groups + 1, (0, 1)).max())
            count = needed if count is None else count
            if not needed <= count < 2**31:
                raise ValueError(f"count must be from {needed}, for these groups, to 2**31 - 1, not {count}")
        else:
            assert_async((groups < count).all(), "a group is not below count")
        self.rows = values.reshape(values.shape[0], math.prod(values.shape[1:]))
        self.groups = groups.int()
        self.count = count
        self.index, self.starts = segments(self.groups, count)

    def reduce(self, rows: Tensor, how: Literal["sum", "mean", "max"]) -> Tensor:
        return gather_reduce(rows, self.index, self.starts, how)

    def spread(self, reduced: Tensor) -> Tensor:
        return gather_reduce(reduced, self.groups[:, None])

    def less_greatest(self, rows: Tensor) -> Tensor:
        """The rows less the maximum of their group, for a function that no such shift changes."""
        return rows - self.spread(self.reduce(rows.detach(), "max"))

    def wide(self) -> tuple[Tensor, torch.dtype]:
        """The rows in a type that can hold their sums, with 0 for those of no group, and the type of the result."""
        is_float = self.rows.is_floating_point()
        rows = self.rows.to(torch.promote_types(self.rows.dtype, torch.float32) if is_float else torch.float64)
        return rows.masked_fill(self.groups[:, None] < 0, 0), self.rows.dtype if is_float else torch.get_default_dtype()


def _least(grouped: _Grouped) -> Tensor:
    flip = torch.neg if grouped.rows.is_floating_point() else torch.bitwise_not  # Negation could overflow.
    is_empty = (grouped.starts[1:] == grouped.starts[:-1])[:, None]
    return flip(grouped.reduce(flip(grouped.rows), "max")).masked_fill(is_empty, 0)


def _mean(grouped: _Grouped) -> Tensor:
    """A sum of values far from 0, such as northings, loses their last digits. A second pass recovers those."""
    rows = grouped.rows
    mean = grouped.reduce(rows, "mean")
    if rows.dtype not in (torch.float32, torch.float64):  # The others are summed in a wider type.
        return mean
    error = grouped.reduce(rows.detach() - grouped.spread(mean.detach()), "mean")
    return mean + error.nan_to_num(0, 0, 0)  # An infinite mean stays as it is.


def _deviation(grouped: _Grouped, correction: int) -> Tensor:
    rows, dtype = grouped.wide()
    rows = grouped.less_greatest(rows)  # Equal values become zeros, whose mean is exact.
    squares = grouped.reduce((rows - grouped.spread(grouped.reduce(rows, "mean"))).square(), "sum")
    freedom = (grouped.starts[1:] - grouped.starts[:-1] - correction)[:, None]
    is_flat = (squares == 0) | (freedom <= 0)  # The root has no derivative there.
    return (squares.masked_fill(is_flat, 1) / freedom.clamp(min=1)).sqrt().masked_fill(is_flat, 0).to(dtype)


def group_reduce(
    values: Tensor,
    groups: Tensor,
    reduce: Literal["sum", "mean", "min", "max", "std"] = "sum",
    count: int | None = None,
    *,
    correction: int = 0,
) -> Tensor:
    """Reduce `(N, ...)` values to `(count, ...)` by their `(N,)` integer groups, with the same bits on every run.

    A negative group is none, and an empty group gives 0. `count` is by default one more than the greatest group; a
    trace needs it given. The deviation divides by the group's size less `correction`, and is 0, with no gradient, where
    that is not positive or the values are equal. Types, NaN and ties are as in `gather_reduce`.

    >>> group_reduce(torch.tensor([1.0, 5.0, 3.0]), torch.tensor([2, 0, 2]), "mean").tolist()
    [5.0, 0.0, 2.0]
    """
    if reduce not in _REDUCTIONS:
        raise ValueError(f"reduce must be one of {', '.join(_REDUCTIONS)}, not {reduce!r}")
    grouped = _Grouped(values, groups, count)
    if reduce == "min":
        out = _least(grouped)
    elif reduce == "mean":
        out = _mean(grouped)
    elif reduce == "std":
        out = _deviation(grouped, correction)
    else:
        out = grouped.reduce(grouped.rows, reduce)
    return out.reshape(grouped.count, *values.shape[1:])


def group_softmax(values: Tensor, groups: Tensor, count: int | None = None) -> Tensor:
    """The softmax of `(N, ...)` values over the rows of each group, and 0 for a row of none. See `group_reduce`.

    >>> group_softmax(torch.tensor([7.0, 1.0, 7.0]), torch.tensor([0, 1, 0])).tolist()
    [0.5, 1.0, 0.5]
    """
    grouped = _Grouped(values, groups, count)
    rows, dtype = grouped.wide()
    is_outside = grouped.groups[:, None] < 0
    powers = grouped.less_greatest(rows).exp()
    totals = grouped.spread(grouped.reduce(powers, "sum")).masked_fill(is_outside, 1)
    return (powers / totals).masked_fill(is_outside, 0).to(dtype).reshape(values.shape)
