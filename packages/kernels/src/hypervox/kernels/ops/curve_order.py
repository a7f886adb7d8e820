"""The permutation that sorts cells along a space-filling curve."""

from typing import Literal

import torch
from torch import Tensor

from .._backends import backend_for, on_backend
from .._registry import define


def _fake(samples: Tensor, steps: Tensor, hilbert: bool, backend: str) -> Tensor:
    return samples.new_empty(samples.shape[0])


operator = define(
    "curve_order(Tensor samples, Tensor steps, bool hilbert, str backend) -> Tensor", on_backend("curve_order"), _fake
)


def curve_order(cells: Tensor, curve: Literal["morton", "hilbert"], depth: Tensor | int | None = None) -> Tensor:
    """The int32 rows of `(N, 1 + D)` integer cells, by ascending sample and then along a curve from the origin.

    Coordinates count modulo `2**32`. Morton's curve varies slowest along the first axis. Hilbert's is that of a cube
    `2**depth` wide, and `depth` may be a tensor of one integer. By default it is any multiple of `D`: they all agree.

    >>> square = torch.tensor([[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 1]])
    >>> curve_order(square, "hilbert").tolist(), curve_order(square, "hilbert", depth=1).tolist()
    ([0, 2, 3, 1], [0, 1, 3, 2])
    """
    if curve not in ("morton", "hilbert"):
        raise ValueError(f"curve must be 'morton' or 'hilbert', not {curve!r}")
    if cells.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"cells must be int32 or int64, not {cells.dtype}")
    if cells.dim() != 2 or cells.shape[1] < 2:
        raise ValueError(f"cells must have the shape (rows, 1 + dimension), not {tuple(cells.shape)}")
    steps = cells[:, 1:].long()
    if curve == "hilbert" and depth is not None:  # Each level turns the axes by one place.
        dimension = steps.shape[1]
        steps = steps.index_select(1, (torch.arange(dimension, device=cells.device) - depth) % dimension)
    return operator(cells[:, 0].int(), steps, curve == "hilbert", backend_for(cells.device))
