"""The points near each query. The search is `hypervox.coords`', so points on another device pass through the host."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hypervox import coords

from .._registry import define


def _on_host(tensor: Tensor, dtype: torch.dtype) -> np.ndarray:
    return tensor.detach().cpu().to(dtype, copy=True).numpy()  # A copy, since NumPy would make the storage unresizable.


def _run(
    points: Tensor,
    samples: Tensor,
    queries: Tensor | None,
    query_samples: Tensor | None,
    radius: float | None,
    limit: int | None,
) -> tuple[Tensor, Tensor]:
    positions = (_on_host(points, torch.float64), None if queries is None else _on_host(queries, torch.float64))
    options: dict[str, Any] = {
        "samples": _on_host(samples, torch.int64),
        "query_samples": None if query_samples is None else _on_host(query_samples, torch.int64),
        "radius": math.inf if radius is None else radius,
        "threads": torch.get_num_threads(),
    }
    if limit is None:
        index, starts = coords.within(*positions, **options)
    else:
        table = coords.nearest(*positions, k=min(limit, max(len(points), 1)), **options).index
        index = table[table >= 0]
        starts = np.append(0, (table >= 0).sum(1).cumsum())
    if len(index) >= 2**31:
        raise ValueError(f"the search joins {len(index)} pairs; the limit is 2**31 - 1")
    found = [torch.tensor(part, dtype=torch.int32, device="cpu").reshape(-1) for part in (index, starts)]
    return found[0].to(points.device), found[1].to(points.device)


def _fake(points: Tensor, samples: Tensor, queries: Tensor | None, *_: object) -> tuple[Tensor, Tensor]:
    pairs = torch.library.get_ctx().new_dynamic_size()
    rows = (points if queries is None else queries).shape[0]
    return points.new_empty(pairs, dtype=torch.int32), points.new_empty(rows + 1, dtype=torch.int32)


operator = define(
    "near_points(Tensor points, Tensor samples, Tensor? queries, Tensor? query_samples, float? radius, int? limit)"
    " -> (Tensor, Tensor)",
    _run,
    _fake,
)


def near_points(
    points: Tensor,
    samples: Tensor,
    queries: Tensor | None = None,
    query_samples: Tensor | None = None,
    *,
    radius: float | None = None,
    k: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the `index` and `starts` with which `gather_reduce` reads the points near each query, in its own sample.

    They are those within `radius`, or the `k` nearest, nearest first, or with both the nearest within it. `points` is
    `(N, D)` and `samples` is `(N,)` integers, and likewise for the queries, which by default are the points.

    >>> points, samples = torch.tensor([[0.0], [1.0], [0.1]]), torch.tensor([0, 0, 1])
    >>> [part.tolist() for part in near_points(points, samples, k=2)]
    [[0, 1, 1, 0, 2], [0, 2, 4, 5]]
    """
    if radius is None and k is None:
        raise ValueError("a search needs a radius, or k, or both")
    if points.is_complex() or any(part is not None and part.is_floating_point() for part in (samples, query_samples)):
        raise TypeError("points must be real numbers, and samples integers")
    asked = None if queries is None else queries.detach()
    return operator(points.detach(), samples, asked, query_samples, None if radius is None else float(radius), k)
