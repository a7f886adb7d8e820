"""The neighbours of one set in another: as a table, and as a kernel map, which is laid out for convolution."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._backends import backend_for, load_backend, on_backend
from .._registry import define
from .._values import CellSet, KernelMap
from .sets import cell_set, check_cells, check_offsets

_SEARCH = "Tensor source, Tensor source_order, Tensor target, Tensor target_order, int[] offsets, int[] scale"


def _fake_table(source: Tensor, source_order: Tensor, target: Tensor, target_order: Tensor, *others: Any) -> Tensor:
    offsets, scale, _backend = others
    return target.new_empty(target.shape[0], len(offsets) // len(scale))


def _fake_map(source: Tensor, source_order: Tensor, target: Tensor, target_order: Tensor, *others: Any) -> list[Tensor]:
    offsets, scale, training, backend = others
    return load_backend(backend).fake_kernel_map(target, len(offsets) // len(scale), training)


_table = define(f"neighbour_table({_SEARCH}, str backend) -> Tensor", on_backend("neighbour_table"), _fake_table)
_map = define(f"kernel_map({_SEARCH}, bool training, str backend) -> Tensor[]", on_backend("kernel_map"), _fake_map)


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
    return _table(*source, *target, offsets, scale, backend)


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
    return KernelMap(backend, _map(*source, *target, offsets, scale, training, backend))
