"""The habits of MinkowskiEngine's tensors that its programs depend on, and hypervox's own do not have."""

from typing import Any, ClassVar, TypeVar

from torch import Tensor

from hypervox import nn

from .MinkowskiCoordinateManager import CoordinateManager

_Self = TypeVar("_Self", bound="Habits")


class Habits:
    """Conversions work in place, and programs read and assign private attributes."""

    _F: Tensor
    _coordinates: Tensor | None
    manager_type: ClassVar[type[nn.CoordinateManager]] = CoordinateManager
    _D = nn.TensorBase.D
    _batchwise_row_indices = _sorted_batchwise_row_indices = nn.TensorBase.decomposition_permutations

    @property
    def _C(self: Any) -> Tensor:
        return self.C

    @_C.setter
    def _C(self, coordinates: Tensor | None) -> None:
        self._coordinates = coordinates

    def float(self: _Self) -> _Self:
        """Change this tensor's features to float32, and return it."""
        self._F = self._F.float()
        return self

    def double(self: _Self) -> _Self:
        """Change this tensor's features to float64, and return it."""
        self._F = self._F.double()
        return self

    def detach(self: _Self) -> _Self:
        """Cut this tensor's features from the graph, and return it."""
        self._F = self._F.detach()
        return self
