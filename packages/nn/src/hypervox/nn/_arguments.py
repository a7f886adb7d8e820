"""Arguments that are one number, or one per axis."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from torch import Tensor

PerAxis: TypeAlias = int | Sequence[int] | np.ndarray | Tensor


def per_axis(value: PerAxis, dimension: int, name: str, least: int = 1) -> tuple[int, ...]:
    """One integer for each axis, from one or from as many. `name` is the argument's, for the error."""
    values: Any = value.tolist() if isinstance(value, (np.ndarray, Tensor)) else value
    if not isinstance(values, Sequence):
        values = [values] * dimension
    if len(values) != dimension:
        raise ValueError(f"{name} needs one value, or {dimension} (one per axis), not {list(values)}")
    whole = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
    if any(isinstance(v, (float, str)) or v is None or v < least for v in whole):
        raise ValueError(f"{name} must be integers of at least {least}, not {value}")
    return tuple(int(operator.index(v)) for v in whole)


def require_dimension(dimension: int | None, name: str = "dimension") -> int:
    if dimension is None:
        raise ValueError(f"{name} must be given, but is missing: it is the number of spatial axes, as in {name}=3")
    if dimension < 1:
        raise ValueError(f"{name} is the number of spatial axes, and must be positive, not {dimension}")
    return dimension
