"""The useful arithmetic of MinkUNet18 on a scan: 2 x pairs x input channels x output channels for each convolution."""

import numpy as np
from torch import nn

from .libraries import Library
from .networks import UNet


class _Tally(Library):
    """Builds nothing, and notes each convolution's kernel size, level, and input times output channels."""

    chain = norm = relu = nn.Identity

    def __init__(self) -> None:
        self.products: list[tuple[int, int, int]] = []

    def submanifold(self, inputs: int, outputs: int, size: int, level: int) -> nn.Module:
        self.products.append((size, level, inputs * outputs))
        return nn.Identity()

    down = submanifold

    def up(self, inputs: int, outputs: int, level: int) -> nn.Module:
        return self.down(inputs, outputs, 2, level)


def useful_flop(coordinates: np.ndarray) -> int:
    """Of one forward pass."""
    tally = _Tally()
    UNet(tally)
    pairs = {key: _count_pairs(coordinates, *key) for key in {product[:2] for product in tally.products}}
    return sum(2 * pairs[size, level] * channels for size, level, channels in tally.products)


def _count_pairs(coordinates: np.ndarray, size: int, level: int) -> int:
    cells = coordinates.astype(np.int64)
    cells[:, 1:] = (cells[:, 1:] >> level) + 2
    if cells.max() >= 2**16 - 2:
        raise ValueError("the scan is more than 65,000 voxels wide; choose larger voxels")
    place = 1 << np.array([48, 32, 16, 0])
    keys = np.unique(cells @ place)
    if size <= 2:
        return len(keys)
    steps = (np.indices((size,) * 3).reshape(3, -1).T - size // 2) @ place[1:]
    return sum(int((keys[np.searchsorted(keys, keys + s) % len(keys)] == keys + s).sum()) for s in steps)
