"""Operations on whole rows. On a CPU, fresh pages cost several times the arithmetic, so results go in pooled memory."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ._backends import backend_for
from ._registry import is_eager
from .cpu import rows


def runs_on_pool(first: Tensor, *others: Tensor) -> bool:
    """Whether these are eager float matrices of one type and height, on the C++ back end."""
    return (
        first.is_cpu
        and first.dtype in (torch.float32, torch.float64)
        and is_eager(first, *others)
        and first.dim() == 2
        and all(t.is_cpu and t.dtype == first.dtype and t.dim() == 2 and len(t) == len(first) for t in others)
        and backend_for(first.device) == "cpp"
    )


def add(first: Tensor, second: Tensor) -> Tensor:
    """``first + second``."""
    return (
        rows.Add.apply(first, second) if runs_on_pool(first, second) and first.shape == second.shape else first + second
    )


def concatenate(parts: Sequence[Tensor]) -> Tensor:
    """``torch.cat(parts, 1)``."""
    return rows.Concatenate.apply(*parts) if parts and runs_on_pool(*parts) else torch.cat(list(parts), 1)


def relu(features: Tensor, inplace: bool = False) -> Tensor:
    """`torch.nn.functional.relu`."""
    # torch refuses to change a leaf before it writes; a Function is checked only afterwards.
    if runs_on_pool(features) and not (inplace and features.is_leaf):
        return rows.relu(features, inplace)
    return torch.nn.functional.relu(features, inplace)
