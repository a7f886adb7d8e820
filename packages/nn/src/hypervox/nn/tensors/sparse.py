"""Features on a set of integer coordinates."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hypervox import kernels

from .. import topology
from .._arguments import PerAxis, per_axis
from .._checks import known_equal, require, require_rows
from ..topology import Cells, Points
from ..topology.rows import as_float, take_rows
from .arithmetic import Operation
from .base import Self, TensorBase, require_kind
from .grids import to_coo, to_dense
from .keys import CoordinateMapKey
from .manager import CoordinateManager
from .merging import SparseTensorQuantizationMode, check_quantization_mode, merge_rows


class SparseTensor(TensorBase):
    """`(N, C)` features on distinct int32 `(N, 1 + D)` coordinates, batch index first.

    Arithmetic takes numbers, torch tensors and other sparse tensors. On different coordinates it works on their union,
    with absent cells as 0.

    Args:
        features: A row for each row of the coordinates.
        coordinates: Floats are floored. Rows keep their order, and those that share a cell merge: `unique_index` and
            `inverse_mapping` then hold the first row of each cell and the cell of each row. A `topology.Cells`, such as
            another tensor's `cells`, is shared as it is, with its stride and its cached kernel maps.
        tensor_stride: The distance between neighbouring cells.
        coordinate_map_key: The key of an existing set, in place of `coordinates`.
        coordinate_manager: The manager that gives keys to this tensor's sets. By default it has its own.
        quantization_mode: How rows that share a cell merge. By default the first is kept.
        allocator_type: Changes nothing.
        minkowski_algorithm: Changes nothing.
        requires_grad: If given, whether the features record gradients.
        device: If given, where the features and the coordinates go.

    >>> x = SparseTensor(torch.ones(2, 3), torch.tensor([[0, 4, 1], [0, -2, 7]]))
    >>> x.D, x.tensor_stride
    (2, [1, 1])
    """

    quantization_mode = SparseTensorQuantizationMode.RANDOM_SUBSAMPLE

    def __init__(
        self,
        features: Tensor,
        coordinates: Tensor | Cells | None = None,
        tensor_stride: PerAxis = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: SparseTensorQuantizationMode = SparseTensorQuantizationMode.RANDOM_SUBSAMPLE,
        allocator_type: object = None,
        minkowski_algorithm: object = None,
        requires_grad: bool | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        cells = self._begin(features, coordinates, coordinate_map_key, coordinate_manager, device)
        check_quantization_mode(quantization_mode)
        self.quantization_mode = quantization_mode
        if not isinstance(cells, Cells):
            stride = per_axis(tensor_stride, cells.shape[1] - 1, "tensor_stride", least=0)
            cells, self.unique_index, self.inverse_mapping = Cells.distinct(cells, stride)
            self._merge_duplicates(cells.rows)
        self._place(cells)
        if requires_grad is not None:
            self.requires_grad_(requires_grad)

    def _merge_duplicates(self, rows: int) -> None:
        if self.quantization_mode is not SparseTensorQuantizationMode.RANDOM_SUBSAMPLE:
            self._F = merge_rows(self._F, *kernels.segments(self.inverse_mapping.int(), rows), self.quantization_mode)
        elif not known_equal(rows, self._F.shape[0]):
            self._F = self._F.index_select(0, self.unique_index)

    def _sites_of(self, key: CoordinateMapKey, manager: CoordinateManager) -> Cells:
        return manager.cells_of(key)

    @property
    def cells(self) -> Cells:
        """The coordinates as a set of `hypervox.nn.topology`, whose spacing is the tensor stride."""
        return self.sites

    @property
    def coordinate_map_key(self) -> CoordinateMapKey:
        """`coordinate_key`."""
        return self.coordinate_key

    def features_on(self, cells: Cells) -> Tensor:
        """The features in the rows of another set, with zeros where this tensor has no such cell."""
        own = self.cells
        return self._F if cells is own else take_rows(self._F, own.rows_of(cells))

    def aligned(self, other: Any) -> Tensor:
        require_kind(other, SparseTensor, "an operation on a SparseTensor")
        own = self.cells
        theirs = other.cells
        if own is not theirs:
            different = "the tensors are on different coordinates"
            if own.spacing != theirs.spacing:
                raise ValueError(f"{different}, of strides {list(own.spacing)} and {list(theirs.spacing)}")
            require_rows(own.rows, theirs.rows, different + ", of {} and {} rows")
            require((theirs.rows_of(own) >= 0).all(), different)
        return other.features_on(own)

    def _merged(self, other: Any, operation: Operation) -> "SparseTensor":
        require_kind(other, SparseTensor, "arithmetic with a SparseTensor")
        cells = topology.union(self.cells, other.cells)
        return self.with_cells(cells, operation(self.features_on(cells), other.features_on(cells)))

    def dense(
        self,
        shape: Sequence[int] | None = None,
        min_coordinate: PerAxis | None = None,
        contract_stride: bool = True,
        default_value: float = 0,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the `(B, C, *extent)` array, the `(1, D)` corner of its box, and the tensor stride.

        The box starts at `min_coordinate`, or at the origin, and has the given `shape`, or the smallest that holds
        every cell. A cell outside it is an error. With `contract_stride`, one step in the array is one tensor stride.
        Absent cells hold `default_value`.

        >>> SparseTensor(torch.tensor([[7.0], [8.0]]), torch.tensor([[0, 2], [0, 4]]), 2).dense()[0].tolist()
        [[[0.0, 7.0, 8.0]]]
        """
        return to_dense(self.cells, self._F, shape, min_coordinate, contract_stride, default_value)

    def sparse(
        self, min_coords: PerAxis | None = None, max_coords: PerAxis | None = None, contract_coords: bool = True
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return a `(B, *extent, C)` torch COO tensor, the `(1, D)` corner of its box, and the tensor stride.

        The box runs from `min_coords` to `max_coords` inclusive, by default the least and greatest coordinates. With
        `contract_coords`, the indices and the corner count in tensor strides.
        """
        return to_coo(self.cells, self._F, min_coords, max_coords, contract_coords)

    def _interpolated(self, points: Points, normalize: bool) -> Tensor:
        features = as_float(self._F, torch.get_default_dtype())
        table, weights = points.corners_in(self.cells, features.dtype, normalize=normalize)
        return kernels.gather_reduce(features, table, weights=weights)

    def features_at_coordinates(self, query_coordinates: Tensor, *, normalize: bool = False) -> Tensor:
        """Interpolate multilinearly at `(Q, 1 + D)` points.

        An absent corner counts as 0. With `normalize` it is left out instead, and the weights of the others sum to 1.
        """
        return self._interpolated(Points(query_coordinates), normalize)

    def interpolate(self, X: Self, *, normalize: bool = False) -> Self:
        """`features_at_coordinates` at the points of a `TensorField`, as a field. The map is cached."""
        features = self._interpolated(_points_of(X), normalize)
        return X.with_features(features)

    def slice(self, X: TensorBase) -> Any:
        """Return a `TensorField` that gives each point of `X` the features of the cell that holds it, or zeros.

        For a sparse tensor `X`, the points are the rows that it was built from, duplicates included.
        """
        field = X._input_rows() if isinstance(X, SparseTensor) else X
        rows = self.cells.parents_of(_points_of(field))
        return field.with_features(take_rows(self._F, rows))

    def cat_slice(self, X: TensorBase) -> Any:
        """`slice`, followed in each row by the point's own features."""
        field = X._input_rows() if isinstance(X, SparseTensor) else X
        sliced = self.slice(field)
        return sliced.with_features(kernels.concatenate([sliced.F, field.F]))

    def _input_rows(self) -> TensorBase:
        if not hasattr(self, "inverse_mapping"):
            return self._result(Points(self.cells.coordinates), self._F)
        points = Points(self.cells.coordinates[self.inverse_mapping])
        return self._result(points, take_rows(self._F, self.inverse_mapping.int()))


def _points_of(field: object) -> Points:
    if not isinstance(field, TensorBase) or not isinstance(field.sites, Points):
        raise TypeError(f"the points must be a TensorField, not {type(field).__name__}")
    return field.sites


CoordinateManager.tensor_type = SparseTensor
