"""Floats to bytes, bytes to floats, and bytes to those of another quantization."""

import torch
from torch import Tensor

from .._backends import backend_for, load_backend
from .._registry import define


def _run(values: Tensor, decoding: Tensor | None, encoding: Tensor | None) -> Tensor:
    """``round((values * decoding[0] + decoding[1]) * encoding[0] + encoding[1])``, clipped, less the steps left out."""
    if values.dim() != 2 or values.dtype != (torch.float32 if decoding is None else torch.uint8):
        raise TypeError("recode takes a float32 matrix, or with a decoding a uint8 one")
    shape = (2, values.shape[1])
    for part in (decoding, encoding):
        if part is not None and (part.shape, part.dtype, part.device) != (shape, torch.float32, values.device):
            raise ValueError(f"an encoding or decoding must be float32 of the shape {shape}, on {values.device}")
    return load_backend(backend_for(values.device)).recode(values, decoding, encoding)


def _fake(values: Tensor, decoding: Tensor | None, encoding: Tensor | None) -> Tensor:
    return values.new_empty(values.shape, dtype=torch.float32 if encoding is None else torch.uint8)


operator = define("recode(Tensor values, Tensor? decoding, Tensor? encoding) -> Tensor", _run, _fake)
