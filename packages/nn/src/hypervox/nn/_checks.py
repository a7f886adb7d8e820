"""Checks on data, which raise at once when eager and become assertions of the graph while tracing."""

import torch
from torch import Tensor

from hypervox.kernels import internals

OTHER_ROWS = "{} rows of features do not match {} of coordinates"  # For `require_rows`.


def require(condition: Tensor, message: str) -> None:
    if torch.compiler.is_compiling():
        internals.assert_async(condition, message)
    elif not condition:
        raise ValueError(message)


def require_rows(found: int, expected: int, message: str) -> None:
    """`message` has a `{}` for each count."""
    if torch.compiler.is_compiling():
        internals.check(found == expected)
    elif found != expected:
        raise ValueError(message.format(found, expected))


def known_equal(first: int, second: int) -> bool:
    """Whether two row counts are equal, for a shortcut. Tracing knows no counts, so it takes the long way."""
    return not torch.compiler.is_compiling() and first == second
