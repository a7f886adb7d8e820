"""The public form of `gather_sum` and `gather_max`, for features of any type, and the lists of rows that it reads."""

from typing import Literal

import torch
from torch import Tensor

from .._backends import backend_for
from .._registry import define, needs_gradient
from ._links import check_links, load, weighted
from .gather_max import gather_max
from .weighted_sums import gather_sum


def gather_reduce(
    features: Tensor,
    index: Tensor,
    starts: Tensor | None = None,
    reduce: Literal["sum", "mean", "max"] = "sum",
    *,
    weights: Tensor | None = None,
    channel_weights: Tensor | None = None,
) -> Tensor:
    """Reduce listed rows of `(N, C)` features to `(M, C)`, with the same bits on every run and number of threads.

    ``out[i] = reduce(features[index[i, k]] * weight(i, k) for k in range(K) if index[i, k] >= 0)``, or 0 if none is.

    `index` is an int32 `(M, K)` table. With int32 `(M + 1,)` `starts` it is flat, and output `i` reads
    ``index[starts[i]:starts[i + 1]]``. A sum or mean takes `weights` of the shape of `index`, or, for a table, `(K, C)`
    `channel_weights`. A maximum propagates NaN and gives its gradient to the first of equal entries. Half floats
    accumulate in float32, integers sum to int64 and average to floats, and booleans reduce by OR.

    >>> features, table = torch.tensor([[1.0], [3.0]]), torch.tensor([[0, 1], [1, -1], [-1, -1]], dtype=torch.int32)
    >>> gather_reduce(features, table, reduce="mean").tolist()
    [[2.0], [3.0], [0.0]]
    """
    check_links(features, index, starts, weights, channel_weights)
    if reduce not in ("sum", "mean", "max"):
        raise ValueError(f"reduce must be 'sum', 'mean' or 'max', not {reduce!r}")
    if (weights is not None) + (channel_weights is not None) + (reduce == "max") > 1:
        raise ValueError("weights, channel_weights and reduce='max' exclude one another")
    if weights is not None:
        features, weights = weighted(features, weights, index.shape, "weights")
        weights = weights.flatten()
    elif channel_weights is not None:
        if starts is not None:
            raise ValueError("channel_weights need a table, without starts")
        features, weights = weighted(features, channel_weights, (index.shape[1], features.shape[1]), "channel_weights")
    backend = backend_for(features.device)
    if features.dtype == torch.bool:
        return gather_max(features.to(torch.uint8), index, starts, False, backend)[0].bool()
    if reduce == "max":
        return gather_max(features, index, starts, needs_gradient(features), backend)[0]
    if features.is_floating_point():
        return gather_sum(features, weights, index, starts, reduce == "mean", backend)
    if reduce == "mean":
        return gather_sum(features.double(), None, index, starts, True, backend).to(torch.get_default_dtype())
    return gather_sum(features.long(), None, index, starts, False, backend)


def _list_rows(groups: Tensor, count: int, backend: str) -> tuple[Tensor, Tensor]:
    return load(backend, groups).reverse_links(groups[:, None], None, count)[:2]


def _fake_lists(groups: Tensor, count: int, backend: str) -> tuple[Tensor, Tensor]:
    return groups.new_empty(groups.shape[0]), groups.new_empty(count + 1)


_segments = define("segments(Tensor groups, SymInt count, str backend) -> (Tensor, Tensor)", _list_rows, _fake_lists)


def segments(groups: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the `index` and `starts` with which `gather_reduce` reduces the rows of each of `count` groups.

    `groups` is int32 `(N,)`, negative for a row in no group. Rows ascend within a group; `index` is padded to `N`
    with -1.

    >>> [part.tolist() for part in segments(torch.tensor([2, 0, -1, 2], dtype=torch.int32), 3)]
    [[1, 0, 3, -1], [0, 1, 1, 3]]
    """
    if groups.dim() != 1 or groups.dtype != torch.int32:
        raise ValueError(f"groups must be flat and int32, not {groups.dtype} of shape {tuple(groups.shape)}")
    return _segments(groups, count, backend_for(groups.device))
