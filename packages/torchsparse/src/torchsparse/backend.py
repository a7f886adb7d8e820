"""The one class of the original's extension that programs use."""

import math

import torch
from torch import Tensor

from hypervox import kernels
from hypervox.nn.topology import Points

from ._generation import rolled
from ._windows import centre, taps
from .utils.utils import make_ntuple

__all__ = ["GPUHashTable"]

_ROW_MULTIPLE = 128


def hash_cells(hashes: Tensor) -> Tensor:
    """64-bit numbers as cells of one axis, which the kernels can search."""
    if hashes.is_floating_point():
        raise TypeError(f"hashes must be integers, not {hashes.dtype}")
    flat = hashes.reshape(-1).long()
    return torch.stack([flat >> 32, ((flat & 0xFFFFFFFF) - 2**31)], 1).int()


def _cells(coords: Tensor) -> Tensor:
    if coords.dim() != 2 or coords.shape[1] != 4:
        raise ValueError(f"the table takes rows of (x, y, z, sample), not the shape {tuple(coords.shape)}")
    return Points(rolled(coords, 1)).coordinates


def _traced_offsets(sizes: Tensor, volume: int) -> Tensor:
    """`taps` of a size that a trace cannot read."""
    x, y, z = sizes.unbind()
    steps = torch.stack([x // x, x, x * y] if volume % 2 else [y * z, z, z // z])
    return torch.arange(volume, device=sizes.device)[:, None] // steps % sizes - (sizes - 1) // 2


class GPUHashTable:
    """Finds rows by their cell or their hash, on any device. It needs no capacity or storage, and ignores both.

    Answers are int32 row numbers from 1, or 0 if absent, padded with zeros to a multiple of 128 rows. Of equal rows
    the first is found, and a later insertion overrides an earlier one.
    """

    def __init__(self, *storage: Tensor | int) -> None:
        self._content: tuple[kernels.CellSet, Tensor] | None = None

    def _insert(self, cells: Tensor) -> None:
        numbers = torch.arange(1, cells.shape[0] + 1, dtype=torch.int32, device=cells.device)
        if self._content is not None:
            cells = torch.cat([cells, self._content[0].cells])
            numbers = torch.cat([numbers, self._content[1][1:]])
        distinct, first, _ = kernels.unique(cells)
        self._content = distinct, torch.nn.functional.pad(numbers.index_select(0, first), (1, 0))

    def _inserted(self) -> tuple[kernels.CellSet, Tensor]:
        if self._content is None:
            raise ValueError("nothing has been inserted into this table")
        return self._content

    def _answer(self, places: Tensor) -> Tensor:
        numbers = self._inserted()[1].index_select(0, places.flatten() + 1).view(places.shape)
        return torch.nn.functional.pad(numbers, (0, 0, 0, -places.shape[0] % _ROW_MULTIPLE))

    def insert_coords(self, coords: Tensor) -> None:
        """Insert `(N, 4)` rows of x, y, z and sample."""
        self._insert(_cells(coords))

    def lookup_coords(self, coords: Tensor, kernel_sizes: Tensor, strides: Tensor, kernel_volume: int) -> Tensor:
        """For each row of `coords`, the rows at ``coords * strides + get_kernel_offsets(kernel_sizes)``."""
        cells = _cells(coords)
        source = self._inserted()[0]
        anchors = torch.cat([cells[:, :1], cells[:, 1:] * strides.to(cells)], 1)
        if torch.compiler.is_compiling():
            offsets = torch.nn.functional.pad(_traced_offsets(kernel_sizes, int(kernel_volume)).to(cells), (1, 0))
            places = kernels.lookup(source, (anchors[:, None] + offsets).flatten(0, 1))
            return self._answer(places.view(cells.shape[0], offsets.shape[0]))
        size = make_ntuple(kernel_sizes, 3)
        if math.prod(size) != kernel_volume:
            raise ValueError(f"a kernel of size {size} does not have the volume {kernel_volume}")
        reach = [step for offset in taps(size, centre(size)) for step in offset]
        return self._answer(kernels.neighbour_table(source, kernels.cell_set(anchors), reach, (1, 1, 1)))

    def insert_vals(self, keys: Tensor) -> None:
        """Insert `(N,)` hashes."""
        self._insert(hash_cells(keys))

    def lookup_vals(self, keys: Tensor) -> Tensor:
        """The row of each of `(M,)` hashes."""
        return self._answer(kernels.lookup(self._inserted()[0], hash_cells(keys))[:, None])[:, 0]
