"""Arithmetic on coordinates."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hypervox.kernels import internals


def as_cells(coordinates: Tensor) -> Tensor:
    """Coordinates of any real type as int32, floored."""
    if coordinates.dtype == torch.int32:
        return coordinates
    if coordinates.is_complex():
        raise TypeError(f"coordinates must be real numbers, not {coordinates.dtype}")
    whole = coordinates.detach().floor() if coordinates.is_floating_point() else coordinates.long()
    if torch.compiler.is_compiling():
        fits = ((whole.double() >= -(2**31)) & (whole.double() < 2**31)).all()
        internals.assert_async(fits, "coordinates must be finite and within the int32 range")
    elif whole.numel():
        low, high = torch.stack(whole.aminmax()).tolist()
        if not -(2**31) <= low <= high < 2**31:
            raise ValueError(f"the coordinates hold {'NaN' if low != low else 'a value outside the int32 range'}")
    return whole.int()


def cells_of_points(points: Tensor) -> Tensor:
    """The cell of stride 1 that holds each point. The batch index is rounded, as scaling may have left it inexact."""
    if points.is_floating_point():
        points = points.detach().clone()
        points[:, 0].round_()
    return as_cells(points)


def uploaded(values: Sequence[int], like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """`like.new_tensor`, without its wait for a GPU."""
    return torch.tensor(values, dtype=dtype or like.dtype, device="cpu").to(like.device, non_blocking=like.is_cuda)


def floored(cells: Tensor, stride: Sequence[int]) -> Tensor:
    """The cell of tensor stride `stride` that holds each of `cells`. Stride 0 has one cell per sample."""
    if all(step == 1 for step in stride):
        return cells
    if all(step & (step - 1) == 0 and step <= 2**31 for step in stride):
        return cells & uploaded([-1, *(-step for step in stride)], cells)
    wide = cells.long()
    steps = uploaded([1, *stride], wide)
    return as_cells(wide.div(steps.clamp(min=1), rounding_mode="floor") * steps)


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    # Coordinates never change, so a copy from pinned memory need not be waited for.
    return tensor.to(device, non_blocking=tensor.is_cpu and device.type == "cuda")


def check_coordinates(coordinates: Tensor, dimension: int | None = None, name: str = "coordinates") -> None:
    if not isinstance(coordinates, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, not {type(coordinates).__name__}")
    if coordinates.dim() != 2 or coordinates.shape[1] < 2 or dimension not in (None, coordinates.shape[1] - 1):
        shape = tuple(coordinates.shape)
        columns = "1 + dimension" if dimension is None else dimension + 1
        raise ValueError(f"{name} must have the shape (rows, {columns}), batch index first, not {shape}")


def negated(scale: Sequence[int]) -> tuple[int, ...]:
    return tuple(-step for step in scale)
