"""The sparse tensor. As in 0.4, `C` is on the CPU wherever the features are."""

from typing import Any

import torch
from torch import Tensor

from hypervox import nn
from hypervox.nn import SparseTensorQuantizationMode

from ..MinkowskiCommon import StrideType
from ..MinkowskiSparseTensor import SparseTensor as LaterSparseTensor
from .coords import CoordsManager


class SparseTensor(LaterSparseTensor):
    """A sparse tensor with the arguments of 0.4, and its `to`, `dense` and `slice`."""

    manager_type = CoordsManager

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
        feats = later.pop("features", feats)
        coords = later.pop("coordinates", coords)
        key = later.pop("coordinate_map_key", coords_key)
        manager = later.pop("coordinate_manager", coords_manager)
        if key is not None and key.is_key_set():
            super().__init__(feats, None, 1, key, manager, **later)
            return
        if isinstance(coords, Tensor) and isinstance(feats, Tensor):
            coords = coords.to(feats.device)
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
    def tensor_stride(self) -> list[int]:
        """The distance between neighbouring cells, per axis."""
        return self.coordinate_map_key.get_tensor_stride()

    @tensor_stride.setter
    def tensor_stride(self, s: StrideType) -> None:
        self.set_tensor_stride(s)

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


def cat(*sparse_tensors: Any) -> Any:
    """`hypervox.nn.cat`."""
    return nn.cat(*sparse_tensors)
