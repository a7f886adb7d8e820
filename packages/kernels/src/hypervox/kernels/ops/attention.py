"""Attention of each query to its own range of keys, and its gradients. `reference/attention.py` has the contract."""

import math
from typing import Any, NoReturn

import torch
from torch import Tensor

from .._autograd import Context, Derivatives, OptionalTensors
from .._backends import backend_for, load_backend
from .._flops import holds_values
from .._registry import define
from .._values import Attention
from ..internals import check_value
from ._links import wide

_ARGUMENTS = (
    "Tensor query, Tensor key, Tensor value, Tensor starts, Tensor ends, Tensor? query_order, Tensor? key_order, "
    "Tensor? seed, float scale, float dropout, str backend"
)
_TYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def _attend(*inputs: Any) -> tuple[Tensor, Tensor]:
    *call, backend = inputs
    return load_backend(backend).attention(Attention(*call))


def _fake_attend(query: Tensor, key: Tensor, value: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    rows, heads, _channels = query.shape
    return query.new_empty(rows, heads, value.shape[2]), query.new_empty(heads, rows, dtype=wide(query.dtype))


def _save(ctx: Context, output: tuple[Tensor, Tensor], *inputs: Any) -> None:
    *tensors, scale, dropout, backend = inputs
    ctx.save_for_backward(*output, *tensors)
    ctx.options = (scale, dropout, backend)


def _backward(ctx: Context, gradient: Tensor) -> OptionalTensors:
    return gradients(gradient, *ctx.saved_tensors, *ctx.options)


def _refuse(*_: object) -> NoReturn:
    raise NotImplementedError("attention has first derivatives only, and in reverse mode only")


def _flops(query: Tensor, key: Tensor, value: Tensor, starts: Tensor, ends: Tensor, *_: object) -> int:
    pairs = query.shape[0] * key.shape[0]
    if holds_values(starts):
        pairs = int((ends.clamp(max=len(key)) - starts.clamp(min=0)).clamp(min=0).sum())
    return 2 * pairs * query.shape[1] * (query.shape[2] + value.shape[2])


attend = define(
    f"attention({_ARGUMENTS}) -> (Tensor, Tensor)",
    _attend,
    _fake_attend,
    Derivatives(_save, _backward, _refuse),
    _flops,
)


def _gradients(gradient: Tensor, out: Tensor, log_sums: Tensor, *inputs: Any) -> tuple[Tensor, Tensor, Tensor]:
    *call, backend = inputs
    return load_backend(backend).attention_gradients(Attention(*call), out, log_sums, gradient)


def _fake_gradients(
    gradient: Tensor, out: Tensor, log_sums: Tensor, query: Tensor, key: Tensor, value: Tensor, *_: object
) -> tuple[Tensor, Tensor, Tensor]:
    return query.new_empty(query.shape), key.new_empty(key.shape), value.new_empty(value.shape)


gradients = define(
    f"attention_gradients(Tensor gradient, Tensor out, Tensor log_sums, {_ARGUMENTS}) -> (Tensor, Tensor, Tensor)",
    _gradients,
    _fake_gradients,
    Derivatives(lambda *_: None, _refuse, _refuse),
    lambda gradient, out, log_sums, *inputs: _flops(*inputs) * 5 // 2,  # Five products, to the forward pass's two.
)


def _autocast(tensor: Tensor) -> Tensor:
    device = tensor.device.type
    if device in ("cpu", "cuda") and torch.is_autocast_enabled(device) and tensor.dtype in _TYPES[:-1]:
        return tensor.to(torch.get_autocast_dtype(device))
    return tensor


def _check_features(query: Tensor, key: Tensor, value: Tensor) -> None:
    if any(part.dim() != 3 for part in (query, key, value)):
        raise ValueError("query, key and value must each have the shape (rows, heads, channels)")
    if query.shape[1:] != key.shape[1:] or key.shape[1] != value.shape[1] or 0 in (*key.shape[1:], value.shape[2]):
        raise ValueError(
            "query, key and value need the same heads, and query and key the same channels, at least one of each; "
            f"their shapes are {tuple(query.shape)}, {tuple(key.shape)} and {tuple(value.shape)}"
        )
    check_value(key.shape[0] == value.shape[0], lambda: "key and value must have the same number of rows")
    if query.dtype not in _TYPES or not query.dtype == key.dtype == value.dtype:
        found = f"{query.dtype}, {key.dtype} and {value.dtype}"
        raise TypeError(f"query, key and value must have one floating-point type, not {found}")
    if not query.device == key.device == value.device:
        raise ValueError(f"query, key and value are on {query.device}, {key.device} and {value.device}")


def _per_row(numbers: Tensor, name: str, features: Tensor) -> Tensor:
    if numbers.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{name} must be int32 or int64, not {numbers.dtype}")
    if numbers.dim() != 1:
        raise ValueError(f"{name} must be flat, not of the shape {tuple(numbers.shape)}")
    if numbers.device != features.device:
        raise ValueError(f"the features are on {features.device}, but {name} is on {numbers.device}")
    check_value(numbers.shape[0] == features.shape[0], lambda: f"{name} must have one number for each row")
    return numbers if numbers.dtype == torch.int32 else numbers.clamp(-1, 2**31 - 1).int()


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    starts: Tensor,
    ends: Tensor,
    *,
    query_order: Tensor | None = None,
    key_order: Tensor | None = None,
    scale: float | None = None,
    dropout: float = 0.0,
) -> Tensor:
    """Scaled dot-product attention of each query `i` to the keys ``starts[i]:ends[i]``. With no keys it gets 0.

    `query` is `(N, heads, C)`, `key` `(M, heads, C)`, `value` `(M, heads, V)` and the result `(N, heads, V)`. The
    orders are permutations that stand in for sorting: query `i` is then row ``query_order[i]``, of the result too, and
    key `j` is row ``key_order[j]``. `scale` is by default ``C ** -0.5``, and `dropout` is the share of weights to drop.
    Under autocast the result has the autocast type. It is fastest where successive queries have the same range.

    >>> ones, value = torch.ones(3, 1, 1), torch.tensor([1.0, 3.0, 8.0]).view(3, 1, 1)
    >>> attention(ones, ones, value, torch.tensor([0, 0, 2]), torch.tensor([2, 2, 3])).flatten().tolist()
    [2.0, 2.0, 8.0]
    """
    query, key, value = map(_autocast, (query, key, value))
    _check_features(query, key, value)
    if not 0 <= dropout < 1:
        raise ValueError(f"dropout must be at least 0 and below 1, not {dropout}")
    call = Attention(
        query,
        key,
        value,
        _per_row(starts, "starts", query),
        _per_row(ends, "ends", query),
        None if query_order is None else _per_row(query_order, "query_order", query),
        None if key_order is None else _per_row(key_order, "key_order", key),
        torch.randint(2**32, (1,), device=query.device) if dropout else None,
        1 / math.sqrt(int(query.shape[2])) if scale is None else float(scale),
        float(dropout),
    )
    return attend(*call, backend_for(query.device))[0]
