"""Launchers of the fused C++ convolution."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _native
from .buffers import array, compute_type, empty, storage_type, view
from .maps import BLOCK_ROWS
from .packing import packed_form


def convolution(
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    relu: bool,
    parts: Sequence[Tensor],
    mirrored: bool,
) -> Tensor:
    dtype = storage_type(features.dtype)
    out = empty((len(parts[0] if parts else features), weight.shape[2]), dtype)
    weights, kept = packed_form(weight)
    _native.convolve(
        array(features, dtype),
        weights[::-1] if mirrored else weights,
        array(bias, dtype),
        array(residual, dtype),
        relu,
        list(map(array, parts)),
        BLOCK_ROWS,
        view(out),
        torch.get_num_threads(),
        None if mirrored else kept,
    )
    return out.to(features.dtype)


def weight_gradient(features: Tensor, gradient: Tensor, volume: int, parts: Sequence[Tensor], mirrored: bool) -> Tensor:
    dtype = storage_type(features.dtype)
    out = empty((volume, features.shape[1], gradient.shape[1]), compute_type(dtype))
    _native.weight_gradient(
        array(features, dtype),
        array(gradient, dtype),
        list(map(array, parts)),
        BLOCK_ROWS,
        mirrored,
        view(out),
        torch.get_num_threads(),
    )
    return out if out.dtype == features.dtype else empty(out.shape, features.dtype).copy_(out)
