"""Operators that join two sets of coordinates through a list of offsets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from ._backends import backend_for, load_backend
from ._registry import define
from ._sets import CellSet, cell_set, check_cells, check_offsets


class KernelMap(NamedTuple):
    """The neighbours that a convolution reads, in the layout of one back end.

    The first part has one row per output row; with no parts, each row reads itself alone. A mirrored map takes the
    kernel's weights in reverse order.
    """

    backend: str
    parts: Sequence[Tensor]
    mirrored: bool = False

    def mirror(self) -> "KernelMap":
        """The reverse of a map from a set to itself whose offsets, read backwards, are their own negatives."""
        return KernelMap(self.backend, self.parts, not self.mirrored)


def _fake_table(
    source: Tensor, _: Tensor, target: Tensor, __: Tensor, offsets: list[int], scale: list[int], backend: str
) -> Tensor:
    return target.new_empty(target.shape[0], len(offsets) // len(scale))


def _fake_map(*inputs: Any) -> list[Tensor]:
    _, _, target, _, offsets, scale, training, backend = inputs
    return load_backend(backend).fake_kernel_map(target, len(offsets) // len(scale), training)


_SETS = "Tensor source, Tensor source_order, Tensor target, Tensor target_order, int[] offsets, int[] scale"
_neighbour_table = define(
    f"neighbour_table({_SETS}, str backend) -> Tensor",
    lambda *inputs: load_backend(inputs[-1]).neighbour_table(*inputs[:-1]),
    _fake_table,
)
_kernel_map = define(
    f"kernel_map({_SETS}, bool training, str backend) -> Tensor[]",
    lambda *inputs: load_backend(inputs[-1]).kernel_map(*inputs[:-1]),
    _fake_map,
)


def _checked_backend(source: CellSet, target: CellSet, offsets: Sequence[int], scale: Sequence[int]) -> str:
    check_cells(source.cells)
    if source.cells.shape[1:] != target.cells.shape[1:]:
        raise ValueError(
            f"the sets differ in dimension: {tuple(source.cells.shape)} against {tuple(target.cells.shape)}"
        )
    if source.cells.device != target.cells.device:
        raise ValueError(f"the sets are on different devices: {source.cells.device} and {target.cells.device}")
    check_offsets(target.cells, offsets, scale)
    return backend_for(source.cells.device)


def neighbour_table(source: CellSet, target: CellSet, offsets: Sequence[int], scale: Sequence[int]) -> Tensor:
    """Return the int32 `(M, K)` table of the row of ``target[i] + offsets[k] * scale`` in `source`, or -1.

    `offsets` is flat, with `D` numbers per offset. The source's cells are distinct; the target's may repeat.
    """
    backend = _checked_backend(source, target, offsets, scale)
    return _neighbour_table(*source, *target, offsets, scale, backend)


def lookup(source: CellSet, queries: Tensor) -> Tensor:
    """Return the int32 row of each of `(M, 1 + D)` queries in `source`, or -1."""
    dimension = source.cells.shape[1] - 1
    return neighbour_table(source, cell_set(queries), (0,) * dimension, (1,) * dimension)[:, 0]


def kernel_map(
    source: CellSet, target: CellSet, offsets: Sequence[int], scale: Sequence[int], training: bool = False
) -> KernelMap:
    """Build the neighbours of `neighbour_table` for `convolution`. `training` adds what a weight gradient needs.

    The reverse map, which gradients need, is ``kernel_map(target, source, offsets, -scale, training)``.
    """
    backend = _checked_backend(source, target, offsets, scale)
    return KernelMap(backend, _kernel_map(*source, *target, offsets, scale, training, backend))
