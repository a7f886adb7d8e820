"""The neighbours of one set in another, laid out for convolution."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._backends import load_backend
from .._registry import define
from .._values import CellSet, KernelMap
from ._cells import SETS, checked_backend


def _run(*inputs: Any) -> list[Tensor]:
    *search, backend = inputs
    return load_backend(backend).kernel_map(*search)


def _fake(source: Tensor, source_order: Tensor, target: Tensor, target_order: Tensor, *others: Any) -> list[Tensor]:
    offsets, scale, training, backend = others
    return load_backend(backend).fake_kernel_map(target, len(offsets) // len(scale), training)


operator = define(f"kernel_map({SETS}, bool training, str backend) -> Tensor[]", _run, _fake)


def kernel_map(
    source: CellSet, target: CellSet, offsets: Sequence[int], scale: Sequence[int], training: bool = False
) -> KernelMap:
    """Build the neighbours of `neighbour_table` for `convolution`. `training` adds what a weight gradient needs.

    The reverse map, which gradients need, is ``kernel_map(target, source, offsets, -scale, training)``.
    """
    backend = checked_backend(source, target, offsets, scale)
    return KernelMap(backend, operator(*source, *target, offsets, scale, training, backend))
