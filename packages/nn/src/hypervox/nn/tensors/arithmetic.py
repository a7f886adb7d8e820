"""Arithmetic on the features of a sparse tensor, in a form that `torch.compile` can follow."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from torch import Tensor

from hypervox import kernels

_Sparse = TypeVar("_Sparse", bound="RowArithmetic")
_Operand: TypeAlias = "RowArithmetic | Tensor | float"
Operation: TypeAlias = Callable[[Any, Any], Tensor]


def _reflected(operation: Operation) -> Operation:
    return lambda first, second: operation(second, first)


# Each operation, and the functions under which torch, its compiler and its exporter ask for it.
_OPERATIONS: list[tuple[Operation, tuple[object, ...]]] = [
    (operator.add, (operator.add, operator.iadd, Tensor.add, Tensor.add_, Tensor.__radd__)),
    (operator.sub, (operator.sub, operator.isub, Tensor.sub, Tensor.sub_)),
    (operator.mul, (operator.mul, operator.imul, Tensor.mul, Tensor.mul_, Tensor.__rmul__)),
    (operator.truediv, (operator.truediv, operator.itruediv, Tensor.div, Tensor.div_)),
    (operator.pow, (operator.pow, operator.ipow, Tensor.pow, Tensor.__pow__)),
    (_reflected(operator.pow), (Tensor.__rpow__,)),
    (_reflected(operator.sub), (Tensor.__rsub__,)),
    (_reflected(operator.truediv), (Tensor.__rtruediv__,)),
]


class RowArithmetic:
    """Gives a class of sparse tensors `+`, `-`, `*`, `/` and `**`, row by row, whatever the coordinates.

    The other operand, on either side, is a tensor of the same class, a plain tensor or a number. ``x += y`` binds `x`
    to a new tensor, because the compiler does not tell it apart from ``x + y``. A subclass defines `combine_rows`.
    """

    def combine_rows(self: _Sparse, operation: Operation, other: _Operand) -> _Sparse:
        """A tensor like this one, with ``operation(features, other)``. A sparse `other` stands for its features."""
        raise NotImplementedError

    def __add__(self: _Sparse, other: _Operand) -> _Sparse:
        return self.combine_rows(kernels.add if isinstance(other, RowArithmetic) else operator.add, other)

    def __sub__(self: _Sparse, other: _Operand) -> _Sparse:
        return self.combine_rows(operator.sub, other)

    def __rsub__(self: _Sparse, other: _Operand) -> _Sparse:
        return self.combine_rows(_reflected(operator.sub), other)

    def __mul__(self: _Sparse, other: _Operand) -> _Sparse:
        return self.combine_rows(operator.mul, other)

    def __truediv__(self: _Sparse, other: _Operand) -> _Sparse:
        return self.combine_rows(operator.truediv, other)

    def __rtruediv__(self: _Sparse, other: _Operand) -> _Sparse:
        return self.combine_rows(_reflected(operator.truediv), other)

    def __pow__(self: _Sparse, other: _Operand) -> _Sparse:
        return self.combine_rows(operator.pow, other)

    __radd__ = __add__
    __rmul__ = __mul__

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., object],
        types: tuple[type, ...],
        arguments: tuple[_Operand, ...] = (),
        options: dict[str, object] | None = None,
    ) -> "RowArithmetic":
        """The compiler sends every operator that has a plain tensor on one side here, and never to the methods."""
        for operation, functions in _OPERATIONS:
            if any(function is known for known in functions) and not options:
                first, second = arguments
                if isinstance(first, RowArithmetic):
                    return first.combine_rows(operation, second)
                if isinstance(second, RowArithmetic):
                    return second.combine_rows(_reflected(operation), first)
        return NotImplemented
