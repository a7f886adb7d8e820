"""Operations on whole rows of features."""

from collections.abc import Sequence

import torch
from torch import Tensor


def add(first: Tensor, second: Tensor) -> Tensor:
    """``first + second``."""
    return first + second


def concatenate(parts: Sequence[Tensor]) -> Tensor:
    """``torch.cat(parts, 1)``."""
    return torch.cat(list(parts), 1)
