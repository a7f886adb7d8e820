"""Sparse features as dense and COO arrays."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .._arguments import PerAxis, per_axis
from .._checks import require
from ..topology import Cells


def _steps(found: Cells, contract: bool) -> list[int]:
    return [max(step, 1) if contract else 1 for step in found.spacing]


def _corner(given: PerAxis, steps: list[int], name: str) -> tuple[int, ...]:
    flat = given.flatten() if isinstance(given, (Tensor, np.ndarray)) and given.ndim > 1 else given
    corner = per_axis(flat, len(steps), name, least=-(2**31))
    if any(value % step for value, step in zip(corner, steps, strict=True)):
        raise ValueError(f"{name} must be a multiple of the tensor stride {steps}, not {list(corner)}")
    return corner


def _traced_corner(given: Tensor, steps: list[int]) -> Tensor:
    """A trace cannot read a tensor's values, even those of a constant."""
    corner = given.flatten().expand(len(steps))
    is_aligned = (corner % corner.new_tensor(steps) == 0).all()
    require(is_aligned, f"min_coordinate must be a multiple of the tensor stride {steps}")
    return corner


def _places(found: Cells, corner: Sequence[int] | Tensor, steps: list[int], corner_name: str) -> Tensor:
    """The batch index and the place in the box of each cell."""
    cells = found.coordinates.long()
    shifted = cells - torch.nn.functional.pad(_as_row(corner, cells), (1, 0))
    scale = cells.new_tensor([1, *steps])
    shown = "" if isinstance(corner, Tensor) else f" {list(corner)}"
    require((shifted >= 0).all(), f"a cell lies before the corner{shown} of the box: give a lower {corner_name}")
    places = shifted // scale
    unaligned = max(steps) > 1 and not torch.compiler.is_compiling() and (places * scale != shifted).any()
    if unaligned and Cells.distinct((cells // scale).int())[0].rows < len(cells):
        raise ValueError(f"cells that are not multiples of the tensor stride {steps} would overwrite one another")
    return places


def _extent(places: Tensor) -> list[int]:
    return (torch.nn.functional.pad(places, (0, 0, 0, 1), value=-1).amax(0) + 1).tolist()


def _as_row(corner: Sequence[int] | Tensor, like: Tensor) -> Tensor:
    return corner[None].to(like, copy=True) if isinstance(corner, Tensor) else like.new_tensor([corner])


def _described(found: Cells, corner: Sequence[int] | Tensor) -> tuple[Tensor, Tensor]:
    return _as_row(corner, found.coordinates), torch.tensor(found.spacing, dtype=torch.int32, device="cpu")


def to_dense(
    found: Cells, features: Tensor, shape: Sequence[int] | None, low: PerAxis | None, contract: bool, absent: float
) -> tuple[Tensor, Tensor, Tensor]:
    steps = _steps(found, contract)
    if isinstance(low, Tensor) and torch.compiler.is_compiling():
        corner: Sequence[int] | Tensor = _traced_corner(low, steps)
    else:
        corner = _corner(0 if low is None else low, steps, "min_coordinate")
    places = _places(found, corner, steps, "min_coordinate")
    if shape is None:
        extent = _extent(places)
    elif len(shape) != len(steps) + 2:
        raise ValueError(f"shape needs the batch, the channels and {len(steps)} extents, not {tuple(shape)}")
    else:
        extent = [shape[0], *shape[2:]]
        require((places < places.new_tensor(extent)).all(), "a cell lies outside the box of the given shape")
    dense = features.new_full((extent[0], features.shape[1], *extent[1:]), absent)
    dense.movedim(1, -1).index_put_(places.unbind(1), features)
    return dense, *_described(found, corner)


def to_coo(
    found: Cells, features: Tensor, low: PerAxis | None, high: PerAxis | None, contract: bool
) -> tuple[Tensor, Tensor, Tensor]:
    steps = _steps(found, contract)
    if low is None:
        least = found.coordinates[:, 1:].amin(0).tolist() if found.rows else [0] * len(steps)
        low = [value - value % step for value, step in zip(least, steps, strict=True)]
    corner = _corner(low, steps, "min_coords")
    places = _places(found, corner, steps, "min_coords")
    extent = _extent(places)
    if high is not None:
        last = _corner(high, steps, "max_coords")
        extent[1:] = [(b - a) // step + 1 for a, b, step in zip(corner, last, steps, strict=True)]
        require((places < places.new_tensor(extent)).all(), "a cell lies beyond max_coords")
    coo = torch.sparse_coo_tensor(places.T, features, (*extent, features.shape[1]), check_invariants=False)
    return coo, *_described(found, [value // step for value, step in zip(corner, steps, strict=True)])
