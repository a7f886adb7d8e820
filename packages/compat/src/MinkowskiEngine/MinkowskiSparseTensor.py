"""The sparse tensor."""

import torch

from hypervox.nn import (
    CoordinateManager,
    CoordinateMapKey,
    SparseTensor,
    SparseTensorOperationMode,
    SparseTensorQuantizationMode,
)

from .MinkowskiCommon import StrideType

__all__ = [
    "CoordinateManager",
    "CoordinateMapKey",
    "SparseTensor",
    "SparseTensorOperationMode",
    "SparseTensorQuantizationMode",
]


def _get_coordinate_map_key(
    input: SparseTensor,
    coordinates: torch.Tensor | CoordinateMapKey | SparseTensor | None = None,
    tensor_stride: StrideType = 1,
    expand_coordinates: bool = False,
) -> CoordinateMapKey:
    """The output key that a user's own layer hands to a `*Function`: that of `coordinates`, or an unset one."""
    if coordinates is None or expand_coordinates:
        return CoordinateMapKey(input.D + 1)
    if isinstance(coordinates, torch.Tensor):
        # Layers modelled on the original's pass a boolean here, which stands for no stride.
        stride = input.tensor_stride if isinstance(tensor_stride, bool) else tensor_stride
        return input.coordinate_manager.insert_and_map(coordinates, stride)[0]
    return coordinates.coordinate_map_key if isinstance(coordinates, SparseTensor) else coordinates
