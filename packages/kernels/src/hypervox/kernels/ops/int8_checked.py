"""Convolution of floats with int8 weights: in int8 if they suit its range, and otherwise in float32.

It is an operator so that a traced program makes that choice at each call.
"""

from typing import Any

import torch
from torch import Tensor

from .._backends import load_backend
from .._registry import define
from .._values import Epilogue
from ._kernel_maps import count_pairs


def suit(features: Tensor, bounds: Tensor) -> bool:
    """Whether every channel lies within its `(2, C)` bounds, and some channel is too large to be lost in rounding."""
    if not len(features):
        return True
    extremes = torch.stack([features.amin(0), features.amax(0)])
    are_within = (extremes == extremes.clamp(*bounds)).all()  # NaN is not.
    return bool(are_within & (4 * extremes.abs() >= bounds.abs().amax(0)).any())


def _run(features: Tensor, codes: Tensor, scale: Tensor, *others: Any) -> Tensor:
    packed, offset, encoding, bounds, parts, mirrored, backend = others
    kernels = load_backend(backend)
    if not suit(features, bounds):
        weight = codes * scale * encoding[0, :, None]
        return kernels.convolution(features, weight, offset, None, False, parts, mirrored)
    epilogue = Epilogue(scale, offset, None, None, False, None)
    return kernels.int8_convolution(kernels.recode(features, None, encoding), packed, epilogue, parts, mirrored)


def _fake(features: Tensor, codes: Tensor, *others: Any) -> Tensor:
    *_, parts, _, _ = others
    return features.new_empty((parts[0] if parts else features).shape[0], codes.shape[2])


def _flops(features: Tensor, codes: Tensor, *others: Any) -> int:
    *_, parts, _, backend = others
    return 2 * count_pairs(features, codes.shape[0], parts, backend) * codes.shape[1] * codes.shape[2]


operator = define(
    "int8_checked(Tensor features, Tensor codes, Tensor scale, Tensor[] packed, Tensor offset, Tensor encoding, "
    "Tensor bounds, Tensor[] parts, bool mirrored, str backend) -> Tensor",
    _run,
    _fake,
    flops=_flops,
)
