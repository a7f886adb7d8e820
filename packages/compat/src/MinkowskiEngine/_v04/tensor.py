"""The sparse tensor. As in 0.4, `C` is on the CPU wherever the features are."""

from typing import Any

import torch
from torch import Tensor

from hypervox import nn
from hypervox.nn import CoordinateMapKey, SparseTensorQuantizationMode, topology

from ..MinkowskiCommon import StrideType, convert_to_int_list
from .coords import CoordsManager


def _default_manager(dimension: int) -> nn.CoordinateManager:
    if nn.sparse_tensor_operation_mode() is nn.SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER:
        return CoordsManager(D=dimension)
    manager = nn.global_coordinate_manager() or CoordsManager(D=dimension)
    nn.set_global_coordinate_manager(manager)
    return manager


class SparseTensor(nn.SparseTensor):
    """`hypervox.nn.SparseTensor` with the arguments of 0.4, and its `to`, `dense` and `slice`."""

    def __init__(
        self,
        feats: Any = None,
        coords: Tensor | None = None,
        coords_key: Any = None,
        coords_manager: nn.CoordinateManager | None = None,
        force_creation: bool = False,
        allow_duplicate_coords: bool = False,
        quantization_mode: SparseTensorQuantizationMode = SparseTensorQuantizationMode.RANDOM_SUBSAMPLE,
        memory_manager_backend: object = None,
        tensor_stride: StrideType = 1,
        **later: Any,
    ) -> None:
        feats, coords = later.pop("features", feats), later.pop("coordinates", coords)
        key, manager = later.pop("coordinate_map_key", coords_key), later.pop("coordinate_manager", coords_manager)
        if key is not None and key.is_key_set():
            super().__init__(feats, None, 1, key, manager, **later)
            return
        if isinstance(coords, Tensor) and isinstance(feats, Tensor) and coords.dim() == 2:
            coords, manager = coords.to(feats.device), manager or _default_manager(coords.shape[1] - 1)
        stride = tensor_stride if key is None else key.getTensorStride()
        super().__init__(feats, coords, stride, None, manager, quantization_mode, **later)
        if key is not None:
            key.set_key(self.coordinate_map_key)

    @property
    def C(self) -> Tensor:
        """The `(N, 1 + D)` coordinates, on the CPU."""
        if not self.coordinates.is_cpu:
            self._C = self.coordinates.cpu()
        return self.coordinates

    @property
    def coords(self) -> Tensor:
        """`C`."""
        return self.C

    @property
    def feats(self) -> Tensor:
        """`F`."""
        return self.F

    @property
    def coords_key(self) -> CoordinateMapKey:
        """`coordinate_map_key`."""
        return self.coordinate_map_key

    @property
    def coords_man(self) -> Any:
        """`coordinate_manager`."""
        return self.coordinate_manager

    @property
    def tensor_stride(self) -> list[int]:
        """The distance between neighbouring cells, per axis."""
        return self.coordinate_map_key.get_tensor_stride()

    @tensor_stride.setter
    def tensor_stride(self, s: StrideType) -> None:
        self.set_tensor_stride(s)

    def set_tensor_stride(self, s: StrideType) -> None:
        """Put this tensor on the same coordinates at another stride."""
        if convert_to_int_list(s, self.D) != self.tensor_stride:
            self.coordinate_map_key = self.coordinate_manager.insert_and_map(self.cells.coordinates, s)[0]

    def to(self, device: Any = None, *args: Any, **kwargs: Any) -> "SparseTensor":
        """Move or convert this tensor, and return it."""
        vars(self).update(vars(super().to(*([] if device is None else [device]), *args, **kwargs)))
        return self

    def dense(  # type: ignore[override]
        self, min_coords: Any = None, max_coords: Any = None, contract_coords: bool = True
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the `(B, C, *extent)` array, the `(1, D)` corner of its box, and the tensor stride.

        The box runs from `min_coords` to `max_coords` inclusive, by default the least and greatest coordinates. With
        `contract_coords`, one step in the array, and in the corner, is one tensor stride.
        """
        coo, corner, stride = self.sparse(min_coords, max_coords, contract_coords)
        steps = stride.clamp(min=1) if contract_coords else torch.ones_like(stride)
        last = max(self.coords_man.get_batch_indices(), default=-1)
        shape = (max(last + 1, coo.shape[0]), self.F.shape[1], *coo.shape[1:-1])
        return super().dense(shape, corner.cpu() * steps, contract_coords)[0], corner.cpu(), stride

    def slice(self, X: Any, slicing_mode: int = 0) -> Any:
        """The `(N, C)` features for each of the rows that the sparse tensor `X` was built from."""
        found = super().slice(X)
        return found.F if isinstance(X, nn.SparseTensor) else found

    def features_at_coords(self, query_coords: Tensor) -> tuple[Tensor, Tensor]:
        """The features at `(Q, 1 + D)` cells, with zeros where there is none, and the rows of the queries found."""
        rows = self.cells.parents_of(topology.Points(query_coords.to(self.device)), (1,) * self.D)
        return topology.take_rows(self.F, rows), (rows >= 0).nonzero()[:, 0].cpu()


def cat(*sparse_tensors: Any) -> Any:
    """`hypervox.nn.cat`."""
    return nn.cat(*sparse_tensors)
