"""Addition, which a back end may do faster than torch."""

from torch import Tensor

from .._backends import backend_for, load_backend
from .._registry import is_traced


def add(first: Tensor, second: Tensor) -> Tensor:
    """``first + second``."""
    return first + second if is_traced(first) else load_backend(backend_for(first.device)).add(first, second)
