"""The sparse tensor."""

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import torch
from torch import Tensor

from hypervox import nn
from hypervox.kernels import internals
from hypervox.nn.topology import PerAxis, Placement, per_axis

from ..core import ConvAlgo
from ._indices import Indices
from ._pairs import IndiceData

__all__ = ["IndiceData", "SparseConvTensor", "expand_nd", "scatter_nd"]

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

    thrust_allocator = _timer = int8_scale = None

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Sequence[int] | np.ndarray | Tensor,
        batch_size: int,
        grid: Tensor | None = None,
        voxel_num: Tensor | None = None,
        indice_dict: dict[Hashable, IndiceData] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: ConvAlgo | None = None,
    ) -> None:
        extents = (
            spatial_shape.tolist() if isinstance(spatial_shape, Tensor) else internals.numpy_as_constants(spatial_shape)
        )
        self.spatial_shape = [int(internals.numpy_as_constants(extent)) for extent in extents]
        if features.dim() != 2:
            raise ValueError(f"features must have the shape (rows, channels), not {tuple(features.shape)}")
        if indices.dim() != 2 or indices.shape[1] != 1 + len(extents) or indices.dtype != torch.int32:
            raise ValueError(
                f"for the spatial_shape {self.spatial_shape}, indices must be int32 of the shape "
                f"(rows, {1 + len(extents)}), not {indices.dtype} of {tuple(indices.shape)}"
            )
        if batch_size < 1:
            raise ValueError(f"batch_size must be positive, not {batch_size}")
        self._features = features
        self.tracked_indices = Indices(indices)
        self.batch_size = batch_size
        self.indice_dict = {} if indice_dict is None else indice_dict
        self.grid = torch.empty(0) if grid is None else grid
        self.voxel_num = voxel_num
        self.benchmark = benchmark
        self.force_algo = force_algo
        self.benchmark_record: dict[str, object] = {}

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
        return self.tracked_indices.hand_out()

    @indices.setter
    def indices(self, indices: Tensor) -> None:
        if indices is not self.tracked_indices.peek():
            self.tracked_indices = Indices(indices)

    @property
    def spatial_size(self) -> int:
        """The number of cells in one sample's grid."""
        return math.prod(self.spatial_shape)

    @property
    def is_quantized(self) -> bool:
        """Whether the features are."""
        return self.features.is_quantized

    def shadow_copy(self) -> "SparseConvTensor":
        """Another tensor that shares everything with this one."""
        copy = object.__new__(SparseConvTensor)
        copy._features = self._features
        copy.tracked_indices = self.tracked_indices
        copy.spatial_shape = [int(extent) for extent in self.spatial_shape]
        copy.batch_size = self.batch_size
        copy.indice_dict = self.indice_dict
        copy.grid = self.grid
        copy.voxel_num = self.voxel_num
        copy.force_algo = self.force_algo
        copy.benchmark = self.benchmark
        copy.benchmark_record = self.benchmark_record
        copy.int8_scale = self.int8_scale
        return copy

    def replace_feature(self, feature: Tensor) -> "SparseConvTensor":
        """A `shadow_copy` with other features."""
        copy = self.shadow_copy()
        copy._features = feature
        return copy

    def select_by_index(self, valid_indices: Tensor) -> "SparseConvTensor":
        """Some of the rows, with no saved keys."""
        copy = self.replace_feature(self.features[valid_indices])
        copy.indices = self.indices[valid_indices]
        copy.indice_dict = {}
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
        placement = placement_of(self)
        features = placement.merge(self.features, "last")
        shape = [self.batch_size, *(int(extent) for extent in self.spatial_shape)]
        columns = placement.indices_in(shape, "dense() needs every index to lie within batch_size and spatial_shape")
        columns = tuple(column.to(features.device) for column in columns)
        if not channels_first:
            return features.new_zeros(*shape, features.shape[1]).index_put_(columns, features)
        array = features.new_zeros(shape[0], features.shape[1], *shape[1:])
        index: tuple[Tensor | slice, ...] = (columns[0], slice(None), *columns[1:])
        array[index] = features
        return array

    def minus(self) -> "SparseConvTensor":
        """The negated features."""
        return self.replace_feature(-self.features)

    def combine_rows(self, operation: Callable[..., Tensor], other: object) -> "SparseConvTensor":
        """The result of an arithmetic operator, row by row, whatever the other tensor's indices."""
        operand = other.features if isinstance(other, SparseConvTensor) else other
        return self.replace_feature(operation(self.features, operand))

    def __dir__(self) -> list[str]:
        # OpenPCDet and mmdetection3d call this in every block, and `torch.compile` cannot trace the inherited one.
        return [*vars(self), *dir(type(self))]

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self.features.shape}]"


nn.register_container(SparseConvTensor, "_features", lambda x: id(x.tracked_indices))


def require_rows(features: Tensor, rows: int) -> None:
    """Raise at once when eager, or from the graph when traced."""
    if features.dim() != 2:
        raise ValueError(f"features must have the shape (rows, channels), not {tuple(features.shape)}")
    if torch.compiler.is_compiling():
        internals.check(features.shape[0] == rows)
    elif features.shape[0] != rows:
        raise ValueError(f"{features.shape[0]} rows of features do not match {rows} rows of indices")


def placement_of(x: SparseConvTensor, expected: Placement | None = None) -> Placement:
    """The rows' cells, shared with the layers that saw these indices before, also in a tensor built anew."""
    if not x.tracked_indices.is_placed:
        for saved in x.indice_dict.values():
            for other in (saved.input, saved.output) if isinstance(saved, IndiceData) else ():
                if other.peek() is x.tracked_indices.peek():
                    x.tracked_indices = other
    require_rows(x.features, x.tracked_indices.peek().shape[0])
    return x.tracked_indices.placement(expected)


def expand_nd(ndim: int, val: PerAxis) -> list[int]:
    """`ndim` sizes, from one or from as many."""
    return list(per_axis(val, ndim, "val", -1))


def scatter_nd(indices: Tensor, updates: Tensor, shape: Sequence[int]) -> Tensor:
    """Zeros of `shape`, with `updates` written at `(..., K)` indices of the first `K` axes."""
    return updates.new_zeros(*shape).index_put_(indices.long().unbind(-1), updates)
