"""Features at continuous coordinates."""

from typing import Any

import torch
from torch import Tensor

from hypervox import kernels

from .._arguments import PerAxis, per_axis
from .._checks import require, require_rows
from ..topology import Points
from ..topology.rows import as_float
from . import targets
from .base import TensorBase, checked_inputs, require_kind, tensor_on
from .keys import CoordinateMapKey, PointSet, key_of
from .manager import CoordinateManager
from .modes import SparseTensorQuantizationMode, check_quantization_mode, merge_rows
from .sparse import SparseTensor


class TensorField(TensorBase, lives_on="points"):
    """`(N, C)` features at `(N, 1 + D)` points, batch index first, measured in cells. Points may share a cell.

    `sparse` turns it into a `SparseTensor`, and `SparseTensor.slice` returns to the points. Layers that act on each row
    alone, norms, global pooling and broadcasting take a field as it is.

    >>> field = TensorField(torch.tensor([[1.0], [3.0], [8.0]]), torch.tensor([[0, 0.1], [0, 0.7], [0, 2.5]]))
    >>> field.sparse().slice(field).F.tolist()
    [[2.0], [2.0], [8.0]]
    """

    def __init__(
        self,
        features: Tensor,
        coordinates: Tensor | None = None,
        tensor_stride: PerAxis = 1,
        coordinate_field_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: SparseTensorQuantizationMode = SparseTensorQuantizationMode.UNWEIGHTED_AVERAGE,
        allocator_type: object = None,
        minkowski_algorithm: object = None,
        requires_grad: bool | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        key: Any = coordinate_field_map_key
        features, coordinates, manager = checked_inputs(features, coordinates, key, coordinate_manager, device)
        check_quantization_mode(quantization_mode)
        if coordinates is None:
            rows = manager._resolve_points(key).sites.rows
            require_rows(features.shape[0], rows, "{} rows of features do not match {} of coordinates")
        else:
            key = manager.insert_field(coordinates, tensor_stride)
            if not coordinates.is_floating_point():
                self._coordinates = coordinates.clone()  # The manager has them as floats.
        self._bind(features if requires_grad is None else features.requires_grad_(requires_grad), key, manager)
        self.quantization_mode = quantization_mode

    def _bind(self, features: Tensor, key: CoordinateMapKey, manager: CoordinateManager) -> None:
        self._F, self.coordinate_field_map_key, self._manager = features, key, manager
        self.quantization_mode = SparseTensorQuantizationMode.UNWEIGHTED_AVERAGE

    @property
    def coordinate_key(self) -> CoordinateMapKey:
        """`coordinate_field_map_key`."""
        return self.coordinate_field_map_key

    @property
    def points(self) -> Points:
        """The coordinates as points of `hypervox.nn.topology`."""
        return self._named_points().sites

    def _named_points(self) -> PointSet:
        return self._manager._resolve_points(self.coordinate_field_map_key)

    def _fetch_coordinates(self) -> Tensor:
        return self._manager.get_coordinate_field(self.coordinate_field_map_key)

    def _like(
        self, features: Tensor, key: CoordinateMapKey | None = None, manager: CoordinateManager | None = None
    ) -> "TensorField":
        field = super()._like(features, key, manager)
        field.quantization_mode = self.quantization_mode
        return field

    def _aligned(self, other: Any) -> Tensor:
        require_kind(other, TensorField, "an operation on a TensorField")
        own, theirs = self.points, other.points
        if own is not theirs:
            require_rows(self._F.shape[0], other._F.shape[0], "the fields are on different points: {} and {} of them")
            require((own.positions == theirs.positions).all(), "the fields are on different points")
        return other._F

    def sparse(
        self,
        tensor_stride: PerAxis = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        quantization_mode: SparseTensorQuantizationMode | None = None,
    ) -> SparseTensor:
        """Merge the points of each cell of `tensor_stride`, by the given mode or else the field's.

        With `coordinate_map_key`, the cells are those of that set: points outside it are left out, and its cells
        without a point are 0.
        """
        self._check_rows()
        manager, points, key = self._manager, self._named_points(), coordinate_map_key
        mode = self.quantization_mode if quantization_mode is None else quantization_mode
        check_quantization_mode(mode)
        if key is None:
            key = key_of(targets.voxels(manager, points, per_axis(tensor_stride, self.D, "tensor_stride")))
        return tensor_on(
            merge_rows(self._F, *manager._resolve(key).sites.children_in(points.sites), mode), key, manager
        )

    def splat(self) -> SparseTensor:
        """Share each point's features among the `2**D` cells around it: the adjoint of `SparseTensor.interpolate`."""
        self._check_rows()
        manager, points = self._manager, self._named_points()
        cells = manager._derive(("splat", points.serial), points, lambda: points.sites.surrounding())
        features = as_float(self._F, torch.get_default_dtype())
        table, weights = points.sites.corners_in(cells.sites, features.dtype)
        return tensor_on(kernels.scatter_sum(features, table, cells.sites.rows, weights), key_of(cells), manager)

    def inverse_mapping(self, sparse_tensor_map_key: CoordinateMapKey) -> Tensor:
        """For each point, the row of the cell that holds it in a set of any stride, or -1."""
        return self._manager._resolve(sparse_tensor_map_key).sites.parents_of(self.points).long()
