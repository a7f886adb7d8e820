"""The cells that a list of offsets reaches from a set."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._backends import backend_for, load_backend
from .._registry import define, is_eager, profiled
from .._values import CellSet
from ..reference.sets import within
from ._cells import check_offsets, check_step, fake_set, in_sorted_order


def _run(cells: Tensor, offsets: Sequence[int], scale: Sequence[int], step: Sequence[int], backend: str) -> Tensor:
    return load_backend(backend).generate(cells, offsets, scale, step)


def _fake(cells: Tensor, offsets: Sequence[int], scale: Sequence[int], step: Sequence[int], backend: str) -> Tensor:
    return fake_set(cells)


operator = define("generate(Tensor cells, int[] offsets, int[] scale, int[] step, str backend) -> Tensor", _run, _fake)


def generate(
    cells: Tensor, offsets: Sequence[int], scale: Sequence[int], step: Sequence[int], box: Tensor | None = None
) -> CellSet:
    """Return the distinct ``cell + offset * scale`` that are multiples of `step`, sorted.

    `offsets` is flat, with `D` numbers per offset; `scale` and `step` have one per axis. With an int64 `(2, D)` `box`,
    only the cells with ``box[0] <= cell < box[1]`` are returned.
    """
    check_offsets(cells, offsets, scale)
    check_step(cells, step)
    backend = backend_for(cells.device)
    if box is None:
        return in_sorted_order(operator(cells, offsets, scale, step, backend))
    if box.shape != (2, len(step)) or box.dtype != torch.int64 or box.device != cells.device:
        found = f"{box.dtype} of {tuple(box.shape)} on {box.device}"
        raise ValueError(f"the box must be int64 of the shape (2, {len(step)}) on {cells.device}, not {found}")
    if not is_eager(cells, box):
        return in_sorted_order(within(operator(cells, offsets, scale, step, backend), box))
    # The back end drops cells before it counts them, so a GPU is waited for once and not twice.
    with profiled("generate"):
        return in_sorted_order(load_backend(backend).generate(cells, offsets, scale, step, box))
