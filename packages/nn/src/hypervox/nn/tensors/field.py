"""Features at continuous coordinates."""

from typing import Any

import torch
from torch import Tensor

from hypervox import kernels

from .._arguments import PerAxis, per_axis
from .._checks import require, require_rows
from ..topology import Points
from ..topology.cells import check_comparable
from ..topology.rows import as_float
from .base import TensorBase, require_kind
from .keys import CoordinateMapKey
from .manager import CoordinateManager
from .merging import SparseTensorQuantizationMode, check_quantization_mode, merge_rows
from .sparse import SparseTensor


class TensorField(TensorBase):
    """`(N, C)` features at `(N, 1 + D)` points, batch index first, measured in cells. Points may share a cell.

    `sparse` turns it into a `SparseTensor`, and `SparseTensor.slice` returns to the points. Layers that act on each row
    alone, norms, global pooling and broadcasting take a field as it is. The arguments are those of
    `SparseTensor`, and `coordinates` may be a `topology.Points`.

    >>> field = TensorField(torch.tensor([[1.0], [3.0], [8.0]]), torch.tensor([[0, 0.1], [0, 0.7], [0, 2.5]]))
    >>> field.sparse().slice(field).F.tolist()
    [[2.0], [2.0], [8.0]]
    """

    quantization_mode = SparseTensorQuantizationMode.UNWEIGHTED_AVERAGE

    def __init__(
        self,
        features: Tensor,
        coordinates: Tensor | Points | None = None,
        tensor_stride: PerAxis = 1,
        coordinate_field_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: SparseTensorQuantizationMode = SparseTensorQuantizationMode.UNWEIGHTED_AVERAGE,
        allocator_type: object = None,
        minkowski_algorithm: object = None,
        requires_grad: bool | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        points = self._begin(features, coordinates, coordinate_field_map_key, coordinate_manager, device)
        check_quantization_mode(quantization_mode)
        self.quantization_mode = quantization_mode
        self._place(points if isinstance(points, Points) else Points(points.clone(), spacing=tensor_stride))
        if requires_grad is not None:
            self.requires_grad_(requires_grad)

    def _sites_of(self, key: CoordinateMapKey, manager: CoordinateManager) -> Points:
        return manager.points_of(key)

    @property
    def points(self) -> Points:
        """The coordinates as points of `hypervox.nn.topology`."""
        return self.sites

    @property
    def coordinate_field_map_key(self) -> CoordinateMapKey:
        """`coordinate_key`."""
        return self.coordinate_key

    def with_features(self, features: Tensor) -> "TensorField":
        """A field with other `(N, C')` features at the same points."""
        field = super().with_features(features)
        field.quantization_mode = self.quantization_mode
        return field

    def aligned(self, other: Any) -> Tensor:
        require_kind(other, TensorField, "an operation on a TensorField")
        own = self.points
        theirs = other.points
        if own is not theirs:
            check_comparable(own, theirs)
            require_rows(own.rows, theirs.rows, "the fields are on different points: {} and {} of them")
            require((own.positions == theirs.positions).all(), "the fields are on different points")
        return other.F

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
        mode = self.quantization_mode if quantization_mode is None else quantization_mode
        check_quantization_mode(mode)
        if coordinate_map_key is None:
            cells = self.points.voxels(per_axis(tensor_stride, self.D, "tensor_stride"))
        else:
            cells = self._manager.cells_of(coordinate_map_key)
        return self.with_cells(cells, merge_rows(self._F, *cells.children_in(self.points), mode))

    def splat(self) -> SparseTensor:
        """Share each point's features among the `2**D` cells around it: the adjoint of `SparseTensor.interpolate`."""
        cells = self.points.surrounding()
        features = as_float(self._F, torch.get_default_dtype())
        table, weights = self.points.corners_in(cells, features.dtype)
        return self.with_cells(cells, kernels.scatter_sum(features, table, cells.rows, weights))

    def inverse_mapping(self, sparse_tensor_map_key: CoordinateMapKey) -> Tensor:
        """For each point, the row of the cell that holds it in a set of any stride, or -1."""
        return self._manager.cells_of(sparse_tensor_map_key).parents_of(self.points).long()


CoordinateManager.field_type = TensorField
