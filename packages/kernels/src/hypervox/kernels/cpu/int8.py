"""Launchers of the C++ int8 kernels. `csrc/int8/jobs.h` describes the packed weights."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _native
from .._values import Epilogue
from .buffers import array, empty, view
from .maps import BLOCK_ROWS

_PANEL_COLUMNS = 16
_WORD = 4  # Input channels in one 32-bit product.


def pack_int8(weight: Tensor, zero_point: Tensor) -> list[Tensor]:
    volume, inputs, outputs = weight.shape
    weight = torch.nn.functional.pad(weight, (0, -outputs % _PANEL_COLUMNS))
    # Each offset's sums start from these, which cancel the zero points: for unsigned codes, and for signed ones.
    starts = [
        -(weight * point[:, None]).sum(1, keepdim=True, dtype=torch.int32) for point in (zero_point, zero_point - 128)
    ]
    words = torch.nn.functional.pad(weight, (0, 0, 0, -inputs % _WORD)).unflatten(1, (-1, _WORD)).mT.contiguous()
    lines = torch.cat([*starts, words.view(torch.int32)[..., 0]], 1)
    return [lines.reshape(volume, lines.shape[1], -1, _PANEL_COLUMNS).transpose(1, 2).contiguous()]


def _result(rows: int, columns: int, encoding: Tensor | None) -> Tensor:
    return empty((rows, columns), torch.float32 if encoding is None else torch.uint8)


def recode(values: Tensor, decoding: Tensor | None, encoding: Tensor | None) -> Tensor:
    rows, columns = values.shape
    scale, offset = (values.new_ones(columns), values.new_zeros(columns)) if decoding is None else decoding
    out = _result(rows, columns, encoding)
    _native.recode(*map(array, (values, scale, offset, encoding)), view(out), torch.get_num_threads())
    return out


def int8_convolution(
    codes: Tensor, packed: Sequence[Tensor], epilogue: Epilogue, parts: Sequence[Tensor], mirrored: bool
) -> Tensor:
    scale, offset, residual, decoding, relu, encoding = epilogue
    out = _result(len(parts[0] if parts else codes), len(scale), encoding)
    _native.int8_convolve(
        *map(array, (codes, packed[0], scale, offset, residual, decoding)),
        relu,
        array(encoding),
        [array(part) for part in parts],
        mirrored,
        BLOCK_ROWS,
        view(out),
        torch.get_num_threads(),
    )
    return out
