"""Features on a set of integer coordinates."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hypervox import kernels

from .._arguments import PerAxis
from .._checks import known_equal, require, require_rows
from ..topology import Cells, Points
from ..topology.rows import as_float, take_rows
from . import targets
from .base import Operation, Self, TensorBase, checked_inputs, require_kind, tensor_on
from .grids import to_coo, to_dense
from .keys import CoordinateMapKey
from .manager import CoordinateManager
from .modes import SparseTensorQuantizationMode, check_quantization_mode, merge_rows


class SparseTensor(TensorBase, lives_on="cells"):
    """`(N, C)` features on distinct int32 `(N, 1 + D)` coordinates, batch index first.

    Give either `coordinates`, or the key and manager of an existing set. Float coordinates are floored. Rows keep their
    order; those that share a cell merge by `quantization_mode`, and `unique_index` and `inverse_mapping` then hold the
    first row of each cell and the cell of each row. `allocator_type` and `minkowski_algorithm` change nothing.

    Arithmetic takes numbers, torch tensors, and sparse tensors of the same manager. On different coordinates it works
    on their union, with absent cells as 0.

    >>> x = SparseTensor(torch.ones(2, 3), torch.tensor([[0, 4, 1], [0, -2, 7]]))
    >>> x.D, x.tensor_stride
    (2, [1, 1])
    """

    quantization_mode = SparseTensorQuantizationMode.RANDOM_SUBSAMPLE

    def __init__(
        self,
        features: Tensor,
        coordinates: Tensor | None = None,
        tensor_stride: PerAxis = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: SparseTensorQuantizationMode = SparseTensorQuantizationMode.RANDOM_SUBSAMPLE,
        allocator_type: object = None,
        minkowski_algorithm: object = None,
        requires_grad: bool | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        key: Any = coordinate_map_key
        features, coordinates, manager = checked_inputs(features, coordinates, key, coordinate_manager, device)
        if coordinates is None:
            rows = manager._resolve(key).sites.rows
            require_rows(features.shape[0], rows, "{} rows of features do not match {} of coordinates")
        else:
            check_quantization_mode(quantization_mode)
            key, (index, inverse) = manager.insert_and_map(coordinates, tensor_stride)
            self.unique_index, self.inverse_mapping = index, inverse
            if quantization_mode is SparseTensorQuantizationMode.RANDOM_SUBSAMPLE:
                if not known_equal(index.shape[0], inverse.shape[0]):
                    features = features.index_select(0, index)
            else:
                features = merge_rows(features, *kernels.segments(inverse.int(), index.shape[0]), quantization_mode)
        self._bind(features if requires_grad is None else features.requires_grad_(requires_grad), key, manager)
        self.quantization_mode = quantization_mode

    def _bind(self, features: Tensor, key: CoordinateMapKey, manager: CoordinateManager) -> None:
        self._F, self.coordinate_map_key, self._manager = features, key, manager

    @property
    def coordinate_key(self) -> CoordinateMapKey:
        """`coordinate_map_key`."""
        return self.coordinate_map_key

    def _fetch_coordinates(self) -> Tensor:
        return self._manager.get_coordinates(self.coordinate_map_key)

    @property
    def cells(self) -> Cells:
        """The coordinates as a set of `hypervox.nn.topology`, whose spacing is the tensor stride."""
        return self._manager._resolve(self.coordinate_map_key).sites

    def with_cells(self, cells: Cells, features: Tensor) -> "SparseTensor":
        """A tensor of this manager with `(M, C)` features on a set derived from `cells`, such as a plan's target.

        It has this tensor's samples, and a transposed layer finds its way back from it.
        """
        return SparseTensor(
            features, None, 1, targets.derived_key(self._manager, self.coordinate_key, cells), self._manager
        )

    def _features_on(self, manager: CoordinateManager, key: CoordinateMapKey) -> Tensor:
        """The features in the rows of another set, with zeros where they have none."""
        own, wanted = manager._resolve(self.coordinate_map_key), manager._resolve(key)
        self._check_rows()
        return self._F if own is wanted else take_rows(self._F, own.sites.rows_of(wanted.sites))

    def _aligned(self, other: Any) -> Tensor:
        require_kind(other, SparseTensor, "an operation on a SparseTensor")
        manager = self._manager
        own, theirs = manager._resolve(self.coordinate_map_key), manager._resolve(other.coordinate_map_key)
        if own is theirs:
            return other._F
        different = "the tensors are on different coordinates"
        if own.stride != theirs.stride:
            raise ValueError(f"{different}, of strides {list(own.stride)} and {list(theirs.stride)}")
        require_rows(self._F.shape[0], other._F.shape[0], different + ", of {} and {} rows")
        require((theirs.sites.rows_of(own.sites) >= 0).all(), different)
        return other._features_on(manager, self.coordinate_map_key)

    def _merged(self, other: "SparseTensor", operation: Operation) -> "SparseTensor":
        require_kind(other, SparseTensor, "arithmetic with a SparseTensor")
        manager, key = self._manager, self.coordinate_map_key
        if key._set is other.coordinate_map_key._set:
            return self._like(operation(self._F, other._F))
        key = targets.union_key(manager, [key, other.coordinate_map_key])
        return self._like(operation(self._features_on(manager, key), other._features_on(manager, key)), key)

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
        self._check_rows()
        return to_dense(self.cells, self._F, shape, min_coordinate, contract_stride, default_value)

    def sparse(
        self, min_coords: PerAxis | None = None, max_coords: PerAxis | None = None, contract_coords: bool = True
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return a `(B, *extent, C)` torch COO tensor, the `(1, D)` corner of its box, and the tensor stride.

        The box runs from `min_coords` to `max_coords` inclusive, by default the least and greatest coordinates. With
        `contract_coords`, the indices and the corner count in tensor strides.
        """
        self._check_rows()
        return to_coo(self.cells, self._F, min_coords, max_coords, contract_coords)

    def _interpolated(self, points: Points) -> Tensor:
        self._check_rows()
        features = as_float(self._F, torch.get_default_dtype())
        table, weights = points.corners_in(self.cells, features.dtype)
        return kernels.gather_reduce(features, table, weights=weights)

    def features_at_coordinates(self, query_coordinates: Tensor) -> Tensor:
        """Interpolate multilinearly at `(Q, 1 + D)` points. An absent corner counts as 0."""
        return self._interpolated(Points(query_coordinates))

    def interpolate(self, X: Self) -> Self:
        """`features_at_coordinates` at the points of a `TensorField`, as a field. The map is cached."""
        return X._like(self._interpolated(X._manager._resolve_points(X.coordinate_key).sites))

    def slice(self, X: TensorBase) -> Any:
        """Return a `TensorField` that gives each point of `X` the features of the cell that holds it, or zeros.

        For a sparse tensor `X`, the points are the rows that it was built from, duplicates included.
        """
        require_kind(X, TensorBase, "slice")
        self._check_rows()
        field = X._input_rows() if isinstance(X, SparseTensor) else X
        points = field._manager._resolve_points(field.coordinate_key).sites
        out = field._like(take_rows(self._F, self.cells.parents_of(points)))
        if isinstance(X, SparseTensor):
            out._coordinates = field._coordinates  # Integers, as X has them.
        return out

    def cat_slice(self, X: TensorBase) -> Any:
        """`slice`, followed in each row by the point's own features."""
        field = X._input_rows() if isinstance(X, SparseTensor) else X
        return field._like(kernels.concatenate([self.slice(field)._F, field._F]))

    def _input_rows(self) -> TensorBase:
        self._check_rows()
        features, cells = self._F, self.cells.coordinates
        if hasattr(self, "inverse_mapping"):
            features, cells = take_rows(features, self.inverse_mapping.int()), cells[self.inverse_mapping]
        field = tensor_on(features, self._manager.insert_field(cells), self._manager)
        field._coordinates = cells.clone()  # The manager has them as floats.
        return field
