"""Features on a set of integer coordinates."""

import torch
from torch import Tensor

from hypervox import kernels

from ._arguments import PerAxis
from ._keys import CoordinateMapKey
from ._manager import CoordinateManager


class SparseTensor:
    """`(N, C)` features on `(N, 1 + D)` coordinates, batch index first.

    Give either `coordinates`, of which the first of any duplicates is kept, or the key and manager of an existing set.

    >>> x = SparseTensor(torch.ones(2, 3), torch.tensor([[0, 4, 1], [0, -2, 7]]))
    >>> x.D, x.tensor_stride
    (2, [1, 1])
    """

    def __init__(
        self,
        features: Tensor,
        coordinates: Tensor | None = None,
        tensor_stride: PerAxis = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
    ) -> None:
        if not isinstance(features, Tensor) or features.dim() != 2:
            raise ValueError("features must be a tensor of shape (rows, channels)")
        if coordinates is not None:
            if coordinates.dim() != 2 or coordinates.shape[0] != features.shape[0]:
                raise ValueError(
                    f"{features.shape[0]} rows of features do not match coordinates {tuple(coordinates.shape)}"
                )
            if coordinates.device != features.device:
                raise ValueError(
                    f"the features are on {features.device}, but the coordinates are on {coordinates.device}"
                )
            if coordinate_manager is None:
                coordinate_manager = CoordinateManager(coordinates.shape[1] - 1)
            coordinate_map_key, (index, inverse) = coordinate_manager.insert_and_map(coordinates, tensor_stride)
            self.unique_index, self.inverse_mapping = index, inverse
            if torch.compiler.is_compiling() or index.shape[0] < features.shape[0]:
                features = features.index_select(0, index)
        elif coordinate_map_key is None or coordinate_manager is None:
            raise ValueError("give coordinates, or both coordinate_map_key and coordinate_manager")
        elif coordinate_manager.size(coordinate_map_key) != features.shape[0]:
            raise ValueError(
                f"{len(features)} feature rows do not match {coordinate_manager.size(coordinate_map_key)} coordinates"
            )
        self._F = features
        self._C: Tensor | None = None
        self._manager = coordinate_manager
        self.coordinate_map_key = coordinate_map_key

    def _like(self, features: Tensor, key: CoordinateMapKey | None = None) -> "SparseTensor":
        """Other features on these coordinates, or on another set of the same manager."""
        return SparseTensor(features, None, 1, self.coordinate_map_key if key is None else key, self._manager)

    @property
    def F(self) -> Tensor:
        """The `(N, C)` features."""
        return self._F

    @property
    def C(self) -> Tensor:
        """The `(N, 1 + D)` int32 coordinates."""
        if self._C is None:
            self._C = self._manager.get_coordinates(self.coordinate_map_key)
        return self._C

    @property
    def D(self) -> int:
        """The number of spatial axes."""
        return self._manager.D

    @property
    def tensor_stride(self) -> list[int]:
        """The distance between neighbouring cells, per axis."""
        return self.coordinate_map_key.get_tensor_stride()

    @property
    def coordinate_manager(self) -> CoordinateManager:
        """The manager that holds the coordinates."""
        return self._manager

    def __len__(self) -> int:
        return self._F.shape[0]

    def __add__(self, other: "SparseTensor") -> "SparseTensor":
        require_same_set(self, other)
        return self._like(kernels.add(self._F, other._F))


def require_same_set(first: SparseTensor, *others: SparseTensor) -> None:
    for other in others:
        if first._manager._resolve(other.coordinate_map_key) is not first._manager._resolve(first.coordinate_map_key):
            raise ValueError(
                f"the tensors are on different coordinates: {first.coordinate_map_key} and {other.coordinate_map_key}"
            )


def cat(*tensors: SparseTensor) -> SparseTensor:
    """Join the channels of tensors on the same coordinates."""
    require_same_set(*tensors)
    return tensors[0]._like(kernels.concatenate([x._F for x in tensors]))
