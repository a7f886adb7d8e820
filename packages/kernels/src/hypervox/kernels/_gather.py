"""Gather rows and reduce them. The derivatives of each operator here are again operators from here.

The rows that an output reads are its *entries*, numbered by their place in the flattened int32 `index`. Either `index`
is an `(M, K)` table and `starts` is None, or it is flat and output `i` has the entries ``starts[i]:starts[i + 1]``. A
negative entry is absent. `reference/gather.py` states what a back end provides.
"""

from types import ModuleType
from typing import Any, Literal

import torch
from torch import Tensor

from ._backends import backend_for, load_backend
from ._registry import define, is_eager

_LINKS = "Tensor index, Tensor? starts"
_MAX_ENTRIES = 2**31 - 1


def _outputs(index: Tensor, starts: Tensor | None) -> int:
    return index.shape[0] if starts is None else starts.shape[0] - 1


def _wide(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def _load(backend: str, index: Tensor, features: Tensor | None = None) -> ModuleType:
    if index.numel() > _MAX_ENTRIES:
        raise ValueError(f"the index has {index.numel()} entries; the limit is {_MAX_ENTRIES}")
    return load_backend(backend if features is None or features.is_floating_point() else "reference")


def _run_sum(*inputs: Any) -> Tensor:
    features, weights, index, starts, mean, backend = inputs
    return _load(backend, index, features).gather_sum(features, index, starts, None, weights, None, mean)


def _save_sum(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    features, weights, index, starts, ctx.mean, ctx.backend = inputs
    ctx.rows = features.shape[0]
    ctx.save_for_backward(features if weights is not None and weights.requires_grad else None, weights, index, starts)


def _sum_derivative(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    features, weights, index, starts = ctx.saved_tensors
    if ctx.mean:
        ones = gradient.new_ones(ctx.rows, 1, dtype=_wide(gradient.dtype))
        gradient = (gradient / _sum(ones, None, index, starts, False, ctx.backend).clamp(min=1)).to(gradient.dtype)
    wanted = ctx.needs_input_grad
    return (
        _spread(gradient, weights, index, starts, None, ctx.rows, ctx.backend) if wanted[0] else None,
        _products(features, gradient, index, starts, weights.dim() == 2, ctx.backend) if wanted[1] else None,
    )


def _run_spread(*inputs: Any) -> Tensor:
    features, weights, index, starts, chosen, rows, backend = inputs
    links = _load(backend, index).reverse_links(index, starts, rows)
    return _load(backend, index, features).gather_sum(features, *links, weights, chosen, False)


def _save_spread(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    features, weights, index, starts, chosen, _, ctx.backend = inputs
    needed = weights is not None and weights.requires_grad
    ctx.save_for_backward(features if needed else None, weights, index, starts, chosen)


def _spread_derivative(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    features, weights, index, starts, chosen = ctx.saved_tensors
    if chosen is not None:
        # Whatever is absent reads a first row of zeros.
        rows = torch.nn.functional.pad(index.flatten().long(), (0, 1))[chosen.long()] + 1
        return (torch.nn.functional.pad(gradient, (0, 0, 1, 0)).gather(0, rows * (chosen >= 0)),)
    wanted = ctx.needs_input_grad
    return (
        _sum(gradient, weights, index, starts, False, ctx.backend) if wanted[0] else None,
        _products(gradient, features, index, starts, weights.dim() == 2, ctx.backend) if wanted[1] else None,
    )


def _fake_products(*inputs: Any) -> Tensor:
    features, _, index, _, per_channel, _ = inputs
    shape = (index.shape[1], features.shape[1]) if per_channel else (index.numel(),)
    return features.new_empty(shape, dtype=_wide(features.dtype))


def _save_products(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4])
    ctx.backend = inputs[5]


def _products_derivative(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
    features, gradient, index, starts = ctx.saved_tensors
    wanted = ctx.needs_input_grad
    return (
        _spread(gradient, weights, index, starts, None, features.shape[0], ctx.backend) if wanted[0] else None,
        _sum(features, weights, index, starts, False, ctx.backend) if wanted[1] else None,
    )


def _fake_max(features: Tensor, index: Tensor, starts: Tensor | None, track: bool, backend: str) -> tuple[Tensor, ...]:
    rows, channels = _outputs(index, starts), features.shape[1]
    return features.new_empty(rows, channels), index.new_empty(rows if track else 0, channels)


def _save_max(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    features, index, starts, ctx.track, ctx.backend = inputs
    ctx.rows = features.shape[0]
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(index, starts, output[1])


def _max_derivative(ctx: Any, gradient: Tensor | None, _: Tensor | None) -> tuple[Tensor | None, ...]:
    if not ctx.track:
        raise RuntimeError("this maximum has no derivative: it was traced with gradients off")
    return (None if gradient is None else _spread(gradient, None, *ctx.saved_tensors, ctx.rows, ctx.backend),)


_sum = define(
    f"gather_sum(Tensor features, Tensor? weights, {_LINKS}, bool mean, str backend) -> Tensor",
    _run_sum,
    lambda features, weights, index, starts, *_: features.new_empty(_outputs(index, starts), features.shape[1]),
    _save_sum,
    _sum_derivative,
)
_spread = define(
    f"scatter_sum(Tensor features, Tensor? weights, {_LINKS}, Tensor? chosen, SymInt rows, str backend) -> Tensor",
    _run_spread,
    lambda features, *others: features.new_empty(others[-2], features.shape[1]),
    _save_spread,
    _spread_derivative,
)
_products = define(
    f"gather_products(Tensor features, Tensor gradient, {_LINKS}, bool per_channel, str backend) -> Tensor",
    lambda *inputs: _load(inputs[-1], inputs[2]).gather_products(*inputs[:-1]),
    _fake_products,
    _save_products,
    _products_derivative,
)
_max = define(
    f"gather_max(Tensor features, {_LINKS}, bool track, str backend) -> (Tensor, Tensor)",
    lambda *inputs: _load(inputs[-1], inputs[1], inputs[0]).gather_max(*inputs[:-1]),
    _fake_max,
    _save_max,
    _max_derivative,
)
_segments = define(
    "segments(Tensor groups, SymInt count, str backend) -> (Tensor, Tensor)",
    lambda groups, count, backend: _load(backend, groups).reverse_links(groups[:, None], None, count)[:2],
    lambda groups, count, backend: (groups.new_empty(groups.shape[0]), groups.new_empty(count + 1)),
)


def _check(features: Tensor, index: Tensor, starts: Tensor | None, *others: Tensor | None) -> None:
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


def _weighted(features: Tensor, weights: Tensor, shape: tuple[int, ...], name: str) -> tuple[Tensor, Tensor]:
    """The features and weights in the types that the operators take."""
    if weights.dim() != len(shape) or (is_eager(weights) and weights.shape != shape):
        raise ValueError(f"{name} must have the shape {tuple(shape)}, not {tuple(weights.shape)}")
    if not features.is_floating_point():
        features = features.to(_wide(weights.dtype))
    return features, weights.to(_wide(features.dtype))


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
    _check(features, index, starts, weights, channel_weights)
    if reduce not in ("sum", "mean", "max"):
        raise ValueError(f"reduce must be 'sum', 'mean' or 'max', not {reduce!r}")
    if (weights is not None) + (channel_weights is not None) + (reduce == "max") > 1:
        raise ValueError("weights, channel_weights and reduce='max' exclude one another")
    if weights is not None:
        features, weights = _weighted(features, weights, index.shape, "weights")
        weights = weights.flatten()
    elif channel_weights is not None:
        if starts is not None:
            raise ValueError("channel_weights need a table, without starts")
        features, weights = _weighted(features, channel_weights, (index.shape[1], features.shape[1]), "channel_weights")
    backend = backend_for(features.device)
    if features.dtype == torch.bool:
        return _max(features.to(torch.uint8), index, starts, False, backend)[0].bool()
    if reduce == "max":
        return _max(features, index, starts, features.requires_grad and torch.is_grad_enabled(), backend)[0]
    if features.is_floating_point():
        return _sum(features, weights, index, starts, reduce == "mean", backend)
    if reduce == "mean":
        return _sum(features.double(), None, index, starts, True, backend).to(torch.get_default_dtype())
    return _sum(features.long(), None, index, starts, False, backend)


def scatter_sum(features: Tensor, index: Tensor, rows: int, weights: Tensor) -> Tensor:
    """The adjoint of a weighted `gather_reduce`: add `(M, C)` features into `(rows, C)` zeros, in a fixed order.

    ``out[index[i, k]] += features[i] * weights[i, k]`` wherever the int32 `(M, K)` table `index` is not negative.
    """
    _check(features, index, None, weights)
    if is_eager(features) and features.shape[0] != index.shape[0]:
        raise ValueError(f"{features.shape[0]} rows of features do not match {index.shape[0]} rows of the index")
    features, weights = _weighted(features, weights, index.shape, "weights")
    return _spread(features, weights.flatten(), index, None, None, rows, backend_for(features.device))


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
