"""The sparse tensor."""

from typing import Any

import torch

from hypervox import nn
from hypervox.nn import topology
from MinkowskiEngineBackend._C import CoordinateMapKey
from MinkowskiEngineBackend._counterparts import Counterpart

from ._tensors import Habits
from .MinkowskiCommon import StrideType, convert_to_int_list
from .MinkowskiCoordinateManager import CoordinateManager
from .MinkowskiTensor import SparseTensorOperationMode, SparseTensorQuantizationMode  # noqa: F401

_RENAMED = {
    "feats": "features",
    "coords": "coordinates",
    "coords_key": "coordinate_map_key",
    "coords_manager": "coordinate_manager",
    "force_creation": None,
    "allow_duplicate_coords": None,
    "memory_manager_backend": None,
}


class _Alias:
    """Another name for an attribute. It yields to an assignment, since programs for 0.5 set their own `feats`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> Any:
        return self if instance is None else getattr(instance, self.name)


class SparseTensor(Habits, nn.SparseTensor, Counterpart, renamed=_RENAMED):
    """`hypervox.nn.SparseTensor`, whose `float`, `double` and `detach` work in place. It has the names of 0.4 too."""

    feats = _Alias("F")
    coords = _Alias("C")
    coords_key = _Alias("coordinate_map_key")
    coords_man = _Alias("coordinate_manager")

    @property
    def coordinate_map_key(self) -> nn.CoordinateMapKey:
        """The key of the coordinates. Assigning another puts the features on that set."""
        return self.coordinate_key

    @coordinate_map_key.setter
    def coordinate_map_key(self, key: nn.CoordinateMapKey) -> None:
        self._place(self._manager.cells_of(key))

    def set_tensor_stride(self, s: StrideType) -> None:
        """Put this tensor on the same coordinates at another stride."""
        if convert_to_int_list(s, self.D) != self.tensor_stride:
            self._place(topology.Cells(self.cells.cell_set, s))

    def features_at_coords(self, query_coords: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The features at `(Q, 1 + D)` cells, with zeros where there is none, and the rows of the queries found."""
        rows = self.cells.parents_of(topology.Points(query_coords.to(self.device)), (1,) * self.D)
        return topology.take_rows(self.F, rows), (rows >= 0).nonzero()[:, 0].cpu()


CoordinateManager.tensor_type = SparseTensor


def _get_coordinate_map_key(
    input: SparseTensor,
    coordinates: torch.Tensor | CoordinateMapKey | SparseTensor | None = None,
    tensor_stride: StrideType = 1,
    expand_coordinates: bool = False,
) -> nn.CoordinateMapKey:
    """The output key that a user's own layer hands to a `*Function`: that of `coordinates`, or an unset one."""
    if coordinates is None or expand_coordinates:
        return CoordinateMapKey(input.D + 1)
    if isinstance(coordinates, torch.Tensor):
        # Layers modelled on the original's pass a boolean here, which stands for no stride.
        stride = input.tensor_stride if isinstance(tensor_stride, bool) else tensor_stride
        return input.coordinate_manager.insert_and_map(coordinates, stride)[0]
    return coordinates.coordinate_map_key if isinstance(coordinates, SparseTensor) else coordinates
