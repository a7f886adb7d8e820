"""Convolution of bytes with int8 weights. `reference/int8.py` has the contract."""

from typing import Any

import torch
from torch import Tensor

from .._backends import load_backend
from .._registry import define
from .._values import Epilogue
from ._kernel_maps import count_pairs


def _run(codes: Tensor, packed: list[Tensor], *others: Any) -> Tensor:
    *epilogue, parts, mirrored, backend = others
    return load_backend(backend).int8_convolution(codes, packed, Epilogue(*epilogue), parts, mirrored)


def _fake(codes: Tensor, packed: list[Tensor], scale: Tensor, *others: Any) -> Tensor:
    *_, encoding, parts, _, _ = others
    rows = (parts[0] if parts else codes).shape[0]
    return codes.new_empty(rows, scale.shape[0], dtype=torch.float32 if encoding is None else torch.uint8)


def _flops(codes: Tensor, packed: list[Tensor], scale: Tensor, *others: Any) -> int:
    *_, parts, _, backend = others
    return 2 * count_pairs(codes, packed[0].shape[0], parts, backend) * codes.shape[1] * scale.shape[0]


operator = define(
    "int8_convolution(Tensor codes, Tensor[] packed, Tensor scale, Tensor offset, Tensor? residual, Tensor? decoding, "
    "bool relu, Tensor? encoding, Tensor[] parts, bool mirrored, str backend) -> Tensor",
    _run,
    _fake,
    flops=_flops,
)
