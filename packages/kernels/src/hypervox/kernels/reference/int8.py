"""Convolution of bytes. Its sums are exact and its float32 steps fixed, so every back end gives the same bits."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._values import Epilogue
from .convolution import convolution


def pack_int8(weight: Tensor, zero_point: Tensor) -> list[Tensor]:
    """The int8 `(K, in, out)` weight and each input channel's int32 zero point, in the back end's layout."""
    return [weight, zero_point]


def recode(values: Tensor, decoding: Tensor | None, encoding: Tensor | None) -> Tensor:
    floats = values.clone() if decoding is None else values * decoding[0] + decoding[1]
    if encoding is None:
        return floats
    return (floats * encoding[0] + encoding[1]).nan_to_num(0).clamp(0, 255).round().to(torch.uint8)


def int8_convolution(
    codes: Tensor, packed: Sequence[Tensor], epilogue: Epilogue, parts: Sequence[Tensor], mirrored: bool
) -> Tensor:
    weight, zero_point = packed
    sums = convolution((codes - zero_point).double(), weight.double(), None, None, False, parts, mirrored).float()
    scale, offset, residual, decoding, relu, encoding = epilogue
    if residual is None or decoding is None:
        out = sums * scale + offset
    else:
        out = sums * scale + (offset + decoding[1]) + residual * decoding[0]
    return recode(out.relu_() if relu else out, None, encoding)
