"""What the operators that gather rows share.

The rows that an output reads are its *entries*, numbered by their place in the flattened int32 `index`. Either `index`
is an `(M, K)` table and `starts` is None, or it is flat and output `i` has the entries ``starts[i]:starts[i + 1]``. A
negative entry is absent. `reference/gather.py` states what a back end provides.
"""

from types import ModuleType

import torch
from torch import Tensor

from .._backends import load_backend
from .._flops import holds_values
from .._registry import is_traced
from ..internals import check_value

LINKS = "Tensor index, Tensor? starts"
_MAX_ENTRIES = 2**31 - 1


def outputs(index: Tensor, starts: Tensor | None) -> int:
    return index.shape[0] if starts is None else starts.shape[0] - 1


def wide(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def load(backend: str, index: Tensor, features: Tensor | None = None) -> ModuleType:
    if index.numel() > _MAX_ENTRIES:
        raise ValueError(f"the index has {index.numel()} entries; the limit is {_MAX_ENTRIES}")
    return load_backend(backend if features is None or features.is_floating_point() else "reference")


def check_links(features: Tensor, index: Tensor, starts: Tensor | None, *others: Tensor | None) -> None:
    if features.dim() != 2:
        raise ValueError(f"features must have the shape (rows, channels), not {tuple(features.shape)}")
    if features.is_complex():
        raise TypeError(f"features must be real numbers or booleans, not {features.dtype}")
    if index.dim() != (2 if starts is None else 1) or (starts is not None and starts.dim() != 1):
        raise ValueError(f"index must be a table, or flat with flat starts; its shape is {tuple(index.shape)}")
    if index.dtype != torch.int32 or (starts is not None and starts.dtype != torch.int32):
        raise TypeError("index and starts must be int32")
    for other in (index, starts, *others):
        if other is not None and other.device != features.device:
            raise ValueError(f"the features are on {features.device}, but an index or weight is on {other.device}")


def weighted(features: Tensor, weights: Tensor, shape: tuple[int, ...], name: str) -> tuple[Tensor, Tensor]:
    """The features and weights in the types that the operators take."""
    if weights.dim() != len(shape) or (not is_traced(weights) and weights.shape != shape):
        raise ValueError(f"{name} must have the shape {tuple(shape)}, not {tuple(weights.shape)}")
    if torch.compiler.is_compiling():
        for found, expected in zip(weights.shape, shape, strict=True):
            check_value(found == expected, lambda: "the weights do not have the shape that the index needs")
    if not features.is_floating_point():
        features = features.to(wide(weights.dtype))
    return features, weights.to(wide(features.dtype))


def pick(values: Tensor, index: Tensor, chosen: Tensor) -> Tensor:
    """For each output and channel, the value that its `chosen` entry names, or 0 if it has none."""
    # Whatever is absent reads a first row of zeros.
    rows = torch.nn.functional.pad(index.flatten().long(), (0, 1))[chosen.long()] + 1
    return torch.nn.functional.pad(values, (0, 0, 1, 0)).gather(0, rows * (chosen >= 0))


def count_entries(index: Tensor, starts: Tensor | None) -> int:
    """How many entries are present."""
    if not holds_values(index):
        return index.numel()
    return int(((index if starts is None else index[int(starts[0]) : int(starts[-1])]) >= 0).sum())
