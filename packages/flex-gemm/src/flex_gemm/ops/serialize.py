"""Places along the Z-order (Morton) curve and the Hilbert curve, as single integers."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._cells import check_coords

__all__ = ["decode_seq", "encode_seq"]


def _depth(shape: Sequence[int], mode: str) -> int:
    """The bits that a code has for each axis."""
    if mode not in ("z_order", "hilbert"):
        raise ValueError(f"mode must be 'z_order' or 'hilbert', not {mode!r}")
    return (max(shape[2:]) - 1).bit_length()


def _turn(axes: list[Tensor], level: int, axis: int) -> None:
    """One step of Skilling's transform (Programming the Hilbert curve, 2004). It is its own inverse."""
    lower_bits = (1 << level) - 1
    is_set = (axes[axis] >> level & 1).bool()
    exchanged = torch.where(is_set, 0, (axes[0] ^ axes[axis]) & lower_bits)
    axes[axis] = axes[axis] ^ exchanged
    axes[0] = axes[0] ^ torch.where(is_set, lower_bits, exchanged)


def _turns(depth: int) -> list[tuple[int, int]]:
    return [(level, axis) for level in range(depth - 1, 0, -1) for axis in range(3)]


def _interleaved(axes: list[Tensor], depth: int) -> Tensor:
    code = torch.zeros_like(axes[0])
    for level in range(depth):
        for axis, values in enumerate(axes):
            code |= (values >> level & 1) << 3 * level + 2 - axis
    return code


def encode_seq(coords: Tensor, shape: Sequence[int], mode: str = "z_order") -> Tensor:
    """The code of each of `(N, 4)` coordinates in a grid of `(B, C, W, H, D)`: its batch index, then its place.

    Codes are int32 if they need at most 32 bits, and otherwise int64.
    """
    check_coords(coords)
    depth = _depth(shape, mode)
    bits = (shape[0] - 1).bit_length() + 3 * depth
    if bits > 64:
        raise ValueError(f"the codes of a grid of shape {tuple(shape)} need {bits} bits, but 64 is the most")
    rows = coords.long()
    if ((rows < 0) | (rows >= rows.new_tensor([shape[0], *[2**depth] * 3]))).any():
        raise ValueError(f"a coordinate lies outside the grid of shape {tuple(shape)}")
    batch, *axes = rows.unbind(1)
    if mode == "hilbert":
        for turn in _turns(depth):
            _turn(axes, *turn)
    place = _interleaved(axes, depth)
    if mode == "hilbert":  # The turned bits are the Gray code of the place.
        for shift in (1, 2, 4, 8, 16, 32):
            place ^= place >> shift
    return (batch << 3 * depth | place).to(torch.int32 if bits <= 32 else torch.int64)


def decode_seq(code: Tensor, shape: Sequence[int], mode: str = "z_order") -> Tensor:
    """The int32 `(N, 4)` coordinates that `encode_seq` gives these codes."""
    if code.dim() != 1 or code.dtype not in (torch.int32, torch.int64):
        raise ValueError(f"the codes must be flat, and int32 or int64, not {code.dtype} of shape {tuple(code.shape)}")
    depth = _depth(shape, mode)
    batch_bits = min(8 * code.element_size() - 3 * depth, 31)  # A code is unsigned, so its sign bit may be in use.
    batch = code.long() >> 3 * depth & (1 << batch_bits) - 1
    place = code.long() & (1 << 3 * depth) - 1
    if mode == "hilbert":
        place ^= place >> 1
    axes = [torch.zeros_like(place) for _ in range(3)]
    for level in range(depth):
        for axis in range(3):
            axes[axis] |= (place >> 3 * level + 2 - axis & 1) << level
    if mode == "hilbert":
        for turn in reversed(_turns(depth)):
            _turn(axes, *turn)
    return torch.stack([batch, *axes], 1).int()
