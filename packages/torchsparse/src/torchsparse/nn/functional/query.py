"""Finding hashes."""

import torch
from torch import Tensor

from hypervox import kernels

from ...backend import hash_cells

__all__ = ["sphashquery"]


def sphashquery(queries: Tensor, references: Tensor) -> Tensor:
    """The int64 place of each query's first match among `(N,)` references, or -1, in the shape of the queries."""
    distinct, first, _ = kernels.unique(hash_cells(references))
    places = kernels.lookup(distinct, hash_cells(queries))
    return torch.nn.functional.pad(first, (1, 0), value=-1).index_select(0, places + 1).view(queries.shape)
