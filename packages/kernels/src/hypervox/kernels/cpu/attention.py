"""Launchers of the C++ attention, which works in float32. Narrower types are widened; float64 is the reference's."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _native, reference
from .._values import Attention
from .buffers import array, empty, view


def _rows(features: Tensor) -> np.ndarray:
    return array(features, torch.float32, any_strides=features.stride(2) == 1)


def _native_call(call: Attention) -> Any:
    features = map(_rows, (call.query, call.key, call.value))
    ranges = map(array, (call.starts, call.ends, call.query_order, call.key_order))
    return _native.Attention(*features, *ranges, call.scale, call.dropout, 0 if call.seed is None else int(call.seed))


def _narrowed(result: Tensor, dtype: torch.dtype) -> Tensor:
    return result if result.dtype == dtype else empty(result.shape, dtype).copy_(result)


def attention(call: Attention) -> tuple[Tensor, Tensor]:
    if call.query.dtype == torch.float64:
        return reference.attention(call)
    rows, heads, _ = call.query.shape
    out = empty((rows, heads, call.value.shape[2]), torch.float32)
    log_sums = empty((heads, rows), torch.float32)
    _native_call(call).forward(view(out), view(log_sums), torch.get_num_threads())
    return _narrowed(out, call.query.dtype), log_sums


def attention_gradients(
    call: Attention, out: Tensor, log_sums: Tensor, gradient: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    if out.dtype == torch.float64:
        return reference.attention_gradients(call, out, log_sums, gradient)
    of_query = empty(call.query.shape, torch.float32)
    of_key = empty(call.key.shape, torch.float32).zero_()
    of_value = empty(call.value.shape, torch.float32).zero_()
    found = map(view, (of_query, of_key, of_value))
    _native_call(call).backward(_rows(out), array(log_sums), _rows(gradient), *found, torch.get_num_threads())
    return _narrowed(of_query, out.dtype), _narrowed(of_key, out.dtype), _narrowed(of_value, out.dtype)
