"""What the convolution and its weight gradient share: precision, and operands in whole 16-byte groups."""

import torch
import triton.language as tl
from torch import Tensor

from .runtime import INTERPRETED, blocks, packed

TYPES = (torch.float16, torch.bfloat16, torch.float32)

# Kernels take channel counts in groups, from which the compiler knows that every row starts on a 16-byte boundary.
# Only such loads are vectorised and pipelined.
_GROUP = 8
GROUP = tl.constexpr(_GROUP)

# The interpreter would multiply the bits of bfloat16 as integers.
WIDEN_OPERANDS = tl.constexpr(INTERPRETED)


def precision_of(dtype: torch.dtype) -> str:
    """One of "half", "tf32" and "ieee". For float32 it is what torch's own products use."""
    if dtype != torch.float32:
        return "half"
    setting = torch.backends.cuda.matmul
    # Reading the older flag raises once the newer has been set.
    allowed = setting.fp32_precision == "tf32" if hasattr(setting, "fp32_precision") else setting.allow_tf32
    return "tf32" if allowed else "ieee"


def groups(channels: int) -> int:
    return blocks(channels, _GROUP)


def padded(tensor: Tensor) -> Tensor:
    """Packed features or weights, with zeros after the channels up to a whole group."""
    shape = tensor.shape
    if shape[1] % _GROUP or shape[-1] % _GROUP:
        tensor = torch.constant_pad_nd(tensor, [side for size in reversed(shape[1:]) for side in (0, -size % _GROUP)])
    return packed(tensor)
