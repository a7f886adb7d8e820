"""A kernel's offsets."""

import torch
from torch import Tensor

from ..._windows import centre, taps
from ...utils.utils import PerAxis, make_ntuple, make_tensor

__all__ = ["get_kernel_offsets"]


def get_kernel_offsets(
    size: PerAxis, stride: PerAxis = 1, dilation: PerAxis = 1, device: torch.device | str = "cpu"
) -> Tensor:
    """The int32 `(K, 3)` offsets from ``-((size - 1) // 2)`` to ``size // 2``, times the stride and the dilation.

    x varies fastest if `K` is odd, and z if it is even.

    >>> get_kernel_offsets((2, 1, 2), stride=4).tolist()
    [[0, 0, 0], [0, 0, 4], [4, 0, 0], [4, 0, 4]]
    """
    lengths = make_ntuple(size, 3)
    a, b, c = (s * d for s, d in zip(make_ntuple(stride, 3), make_ntuple(dilation, 3), strict=True))
    steps = [step for x, y, z in taps(lengths, centre(lengths)) for step in (x * a, y * b, z * c)]
    return make_tensor(steps, torch.int32, device).view(-1, 3)
