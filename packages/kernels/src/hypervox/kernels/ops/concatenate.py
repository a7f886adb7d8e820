"""Concatenation of channels, which a back end may do faster than torch."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._backends import backend_for, load_backend
from .._registry import is_traced


def concatenate(parts: Sequence[Tensor]) -> Tensor:
    """``torch.cat(parts, 1)``."""
    if parts and not is_traced(parts[0]):
        return load_backend(backend_for(parts[0].device)).concatenate(parts)
    return torch.cat(list(parts), 1)
