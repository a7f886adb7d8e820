"""The sparse tensor."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hypervox import nn

from ..core import ConvAlgo
from ._checks import require, require_rows
from ._indices import Indices
from ._pairs import IndiceData
from ._placement import Placement

__all__ = ["IndiceData", "SparseConvTensor"]

ImplicitGemmIndiceData = IndiceData


class SparseConvTensor(nn.RowArithmetic):
    """Features at some cells of a grid.

    Args:
        features: `(N, C)`.
        indices: int32 `(N, 1 + D)`, sample first, in any order. They may be assigned or edited later.
        spatial_shape: The grid's `D` extents.
        batch_size: The number of samples.
        indice_dict: What layers saved under their keys. The other arguments are only kept.

    >>> x = SparseConvTensor(torch.ones(2, 1), torch.tensor([[0, 2], [0, 0]], dtype=torch.int32), [4], 1)
    >>> x.dense().tolist()
    [[[1.0, 0.0, 1.0, 0.0]]]
    """

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Sequence[int] | np.ndarray | Tensor,
        batch_size: int,
        grid: Tensor | None = None,
        voxel_num: Tensor | None = None,
        indice_dict: dict[Any, Any] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: ConvAlgo | None = None,
    ) -> None:
        extents = spatial_shape.tolist() if isinstance(spatial_shape, Tensor) else spatial_shape
        self.spatial_shape = [int(extent) for extent in extents]
        if features.dim() != 2:
            raise ValueError(f"features must have the shape (rows, channels), not {tuple(features.shape)}")
        if indices.dim() != 2 or indices.shape[1] != 1 + len(extents) or indices.dtype != torch.int32:
            raise ValueError(
                f"for the spatial_shape {self.spatial_shape}, indices must be int32 of the shape "
                f"(rows, {1 + len(extents)}), not {indices.dtype} of {tuple(indices.shape)}"
            )
        if batch_size < 1:
            raise ValueError(f"batch_size must be positive, not {batch_size}")
        self._features, self._indices, self.batch_size = features, Indices(indices), batch_size
        self.indice_dict = {} if indice_dict is None else indice_dict
        self.grid = torch.empty(0) if grid is None else grid
        self.voxel_num, self.benchmark, self.force_algo = voxel_num, benchmark, force_algo
        self.benchmark_record: dict[str, Any] = {}
        self.thrust_allocator = self._timer = self.int8_scale = None

    @property
    def features(self) -> Tensor:
        """`(N, C)`. It may be assigned, as in spconv 1."""
        return self._features

    @features.setter
    def features(self, features: Tensor) -> None:
        self._features = features

    @property
    def indices(self) -> Tensor:
        """`(N, 1 + D)`."""
        return self._indices.hand_out()

    @indices.setter
    def indices(self, indices: Tensor) -> None:
        if indices is not self._indices.peek():
            self._indices = Indices(indices)

    @property
    def spatial_size(self) -> int:
        """The number of cells in one sample's grid."""
        return math.prod(self.spatial_shape)

    @property
    def is_quantized(self) -> bool:
        """Whether the features are."""
        return self.features.is_quantized

    def _placement(self, expected: Placement | None = None) -> Placement:
        """The rows' cells, shared with the layers that saw these indices before, also in a tensor built anew."""
        if not self._indices.is_placed:
            for saved in self.indice_dict.values():
                for other in (saved._input, saved._output) if isinstance(saved, IndiceData) else ():
                    if other.peek() is self._indices.peek():
                        self._indices = other
        require_rows(self.features, self._indices.peek().shape[0])
        return self._indices.placement(expected)

    def shadow_copy(self) -> "SparseConvTensor":
        """Another tensor that shares everything with this one."""
        copy = object.__new__(SparseConvTensor)
        copy._features, copy._indices, copy.indice_dict = self.features, self._indices, self.indice_dict
        copy.spatial_shape, copy.batch_size = [int(extent) for extent in self.spatial_shape], self.batch_size
        copy.grid, copy.voxel_num, copy.force_algo = self.grid, self.voxel_num, self.force_algo
        copy.benchmark, copy.benchmark_record = self.benchmark, self.benchmark_record
        copy.thrust_allocator, copy._timer, copy.int8_scale = self.thrust_allocator, self._timer, self.int8_scale
        return copy

    def replace_feature(self, feature: Tensor) -> "SparseConvTensor":
        """A `shadow_copy` with other features."""
        copy = self.shadow_copy()
        copy._features = feature
        return copy

    def select_by_index(self, valid_indices: Tensor) -> "SparseConvTensor":
        """Some of the rows, with no saved keys."""
        copy = self.replace_feature(self.features[valid_indices])
        copy.indices, copy.indice_dict = self.indices[valid_indices], {}
        return copy

    def find_indice_pair(self, key: Hashable) -> IndiceData | None:
        """What a layer saved under `key`, if any did."""
        return None if key is None else self.indice_dict.get(key)

    @classmethod
    def from_dense(cls, x: Tensor) -> "SparseConvTensor":
        """The cells of a `(B, *shape, C)` array where any channel is not zero, sorted."""
        cells = (x != 0).any(-1).nonzero()
        return cls(x[cells.unbind(1)], cells.int().contiguous(), x.shape[1:-1], x.shape[0])

    def dense(self, channels_first: bool = True) -> Tensor:
        """A contiguous `(B, C, *shape)` or `(B, *shape, C)` array. Of rows that share a cell, it has the last."""
        placement, extents = self._placement(), [int(extent) for extent in self.spatial_shape]
        features = placement.merge(self.features, "last")
        columns = placement.cells.coordinates.to(features.device).long().unbind(1)
        inside = [(axis >= 0) & (axis < end) for axis, end in zip(columns, [self.batch_size, *extents], strict=True)]
        require(torch.stack(inside).all(), "dense() needs every index to lie within batch_size and spatial_shape")
        if not channels_first:
            return features.new_zeros(self.batch_size, *extents, features.shape[1]).index_put_(columns, features)
        array = features.new_zeros(self.batch_size, features.shape[1], *extents)
        places: Any = (columns[0], slice(None), *columns[1:])
        array[places] = features
        return array

    def minus(self) -> "SparseConvTensor":
        """The negated features."""
        return self.replace_feature(-self.features)

    def combine_rows(self, operation: Callable[..., Tensor], other: object) -> "SparseConvTensor":
        """The result of an arithmetic operator, row by row, whatever the other tensor's indices."""
        operand = other.features if isinstance(other, SparseConvTensor) else other
        return self.replace_feature(operation(self.features, operand))

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self.features.shape}]"


nn.register_container(SparseConvTensor, "_features", lambda x: id(x._indices))
