"""Convolution as a gather, a product and a scatter per offset."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from .maps import pairs_by_offset


def _pairs(parts: Sequence[Tensor], rows: Tensor, volume: int, mirrored: bool) -> Iterator[tuple[int, Tensor, Tensor]]:
    """Each weight's index, with the input and output rows that it joins."""
    offsets = parts[0].shape[1] if parts else 1
    if offsets != volume:
        raise ValueError(f"the map has {offsets} offsets, but the kernel has {volume}")
    pairs = pairs_by_offset(parts) if parts else [(torch.arange(len(rows), device=rows.device),) * 2]
    for k, (sources, targets) in enumerate(pairs):
        yield volume - 1 - k if mirrored else k, sources, targets


def convolution(
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    relu: bool,
    parts: Sequence[Tensor],
    mirrored: bool,
) -> Tensor:
    wide = torch.promote_types(features.dtype, torch.float32)
    out = features.new_zeros(len(parts[0] if parts else features), weight.shape[2], dtype=wide)
    with torch.autocast(features.device.type, enabled=False):
        for k, sources, targets in _pairs(parts, features, len(weight), mirrored):
            out.index_add_(0, targets, features[sources].to(wide) @ weight[k].to(wide))
    for term in (bias, residual):
        if term is not None:
            out += term
    return (out.relu_() if relu else out).to(features.dtype)


def weight_gradient(features: Tensor, gradient: Tensor, volume: int, parts: Sequence[Tensor], mirrored: bool) -> Tensor:
    wide = torch.promote_types(features.dtype, torch.float32)
    out = features.new_empty(volume, features.shape[1], gradient.shape[1])
    with torch.autocast(features.device.type, enabled=False):
        for k, sources, targets in _pairs(parts, features, volume, mirrored):
            out[k] = features[sources].to(wide).T @ gradient[targets].to(wide)
    return out
