"""Rows listed by their group."""

import torch
from torch import Tensor

from .._backends import backend_for
from .._registry import define
from ._links import load


def _run(groups: Tensor, count: int, backend: str) -> tuple[Tensor, Tensor]:
    return load(backend, groups).reverse_links(groups[:, None], None, count)[:2]


def _fake(groups: Tensor, count: int, backend: str) -> tuple[Tensor, Tensor]:
    return groups.new_empty(groups.shape[0]), groups.new_empty(count + 1)


operator = define("segments(Tensor groups, SymInt count, str backend) -> (Tensor, Tensor)", _run, _fake)


def segments(groups: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the `index` and `starts` with which `gather_reduce` reduces the rows of each of `count` groups.

    `groups` is int32 `(N,)`, negative for a row in no group. Rows ascend within a group; `index` is padded to `N`
    with -1.

    >>> [part.tolist() for part in segments(torch.tensor([2, 0, -1, 2], dtype=torch.int32), 3)]
    [[1, 0, 3, -1], [0, 1, 1, 3]]
    """
    if groups.dim() != 1 or groups.dtype != torch.int32:
        raise ValueError(f"groups must be flat and int32, not {groups.dtype} of shape {tuple(groups.shape)}")
    return operator(groups, count, backend_for(groups.device))
