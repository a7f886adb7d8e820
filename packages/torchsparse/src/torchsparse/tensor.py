"""Sparse tensors and point tensors. Both are plain holders, which programs edit and subclass."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hypervox import nn

from . import _maps
from ._generation import NEW
from ._rows import Rows
from .utils.tensor_cache import cache_for_new_tensor
from .utils.utils import PerAxis, make_ntuple, make_tensor

__all__ = ["PointTensor", "SparseTensor", "get_allow_negative_coordinates", "set_allow_negative_coordinates"]

_allow_negative = False


def get_allow_negative_coordinates() -> bool:
    """Whether 2.1's strided layers may write cells below 0."""
    return _allow_negative


def set_allow_negative_coordinates(allow_negative_coordinates: bool) -> None:
    """Let 2.1's strided layers write cells below 0, or forbid it, for the whole process."""
    global _allow_negative
    _allow_negative = bool(allow_negative_coordinates)


class _Movable(nn.RowArithmetic):
    """As in the original, each of these changes the tensor and returns it."""

    F: Any
    C: Any

    def to(self, device: Any, non_blocking: bool = True) -> Any:
        """Move the features and the coordinates. A dtype changes the features alone."""
        if not isinstance(device, torch.dtype):
            # A copy to the host that is not waited for could be read before it has arrived.
            non_blocking = non_blocking and torch.device(device).type != "cpu"
            self.C = self.C.to(device, non_blocking=non_blocking)
        self.F = self.F.to(device, non_blocking=non_blocking)
        return self

    def cpu(self) -> Any:
        """Move to the host."""
        return self.to("cpu")

    def cuda(self) -> Any:
        """Move to the current GPU."""
        self.F, self.C = self.F.cuda(), self.C.cuda()
        return self

    def half(self) -> Any:
        """Make the features float16."""
        return self.to(torch.float16)

    def detach(self) -> Any:
        """Leave the graph of gradients."""
        self.F, self.C = self.F.detach(), self.C.detach()
        return self


class SparseTensor(_Movable):
    """Features on cells. Nothing is checked until a layer needs the cells, so it also holds arrays or points.

    Args:
        feats: `(N, C)`, also named `F`.
        coords: `(N, 4)`, also named `C`: sample, x, y, z in 2.1, and x, y, z, sample in 1.4.
        stride: The product of the strides so far, also named `s`.
        spatial_range: In 2.1, the number of samples and the extent of each axis.

    The layers' shared state is `_caches` in 2.1, and `cmaps` and `kmaps` in 1.4.
    """

    _rows: Rows | None = None
    spatial_range: tuple[int, ...] | None = None

    def __init__(self, feats: Any, coords: Any, stride: PerAxis = 1, spatial_range: PerAxis | None = None) -> None:
        self.feats, self.coords, self.stride = feats, coords, make_ntuple(stride, 3)
        self.spatial_range = None if spatial_range is None else make_ntuple(spatial_range, 4)
        if NEW:
            self._caches = cache_for_new_tensor()
        else:
            self.cmaps: dict[Any, Any] = {}
            self.kmaps: dict[Any, Any] = {}

    @property
    def F(self) -> Any:
        """The features."""
        return self.feats

    @F.setter
    def F(self, feats: Any) -> None:
        self.feats = feats

    @property
    def C(self) -> Any:
        """The coordinates."""
        return self.coords

    @C.setter
    def C(self, coords: Any) -> None:
        self.coords = coords

    @property
    def s(self) -> tuple[int, ...]:
        """The stride of each axis."""
        return make_ntuple(self.stride, 3)

    @s.setter
    def s(self, stride: PerAxis) -> None:
        self.stride = make_ntuple(stride, 3)

    def _like(self, feats: Tensor) -> "SparseTensor":
        out = object.__new__(SparseTensor)
        out.feats, out.coords, out.stride, out.spatial_range = feats, self.coords, self.stride, self.spatial_range
        out._rows = self._rows
        if NEW:
            out._caches = self._caches
        else:
            out.cmaps, out.kmaps = self.cmaps, self.kmaps
        return out

    def combine_rows(self, operation: Callable[..., Tensor], other: object) -> "SparseTensor":
        """The result of an arithmetic operator, row by row, whatever the other tensor's coordinates."""
        return self._like(operation(self.feats, other.feats if isinstance(other, SparseTensor) else other))

    def dense(self) -> Tensor:
        """The features as a `(*spatial_range, C)` array, with zeros where there is no cell."""
        if self.spatial_range is None:
            raise ValueError("dense() needs a spatial_range: the number of samples and the extent of each axis")
        rows, extent = _maps.rows_of(_maps.for_tracing(self)), make_ntuple(self.spatial_range, 4)
        cells, feats = rows.cells.coordinates.long(), rows.per_cell(self.feats)
        inside = ((cells >= 0) & (cells < make_tensor(extent, cells.dtype, cells.device))).all()
        if torch.compiler.is_compiling():
            torch._assert_async(inside, "a cell lies outside the spatial_range")
        elif not inside:
            raise ValueError(f"a cell lies outside the spatial_range {extent}")
        return feats.new_zeros(*extent, *feats.shape[1:]).index_put_(cells.unbind(1), feats)


nn.register_container(SparseTensor, "feats", lambda x: id(x.coords))


class PointTensor(_Movable):
    """Features `F` at continuous positions `C`, with dictionaries in which programs keep their links to voxels."""

    def __init__(
        self, feats: Any, coords: Any, idx_query: dict[Any, Any] | None = None, weights: dict[Any, Any] | None = None
    ) -> None:
        self.F, self.C = feats, coords
        self.idx_query = {} if idx_query is None else idx_query
        self.weights = {} if weights is None else weights
        self.additional_features: dict[str, Any] = {"idx_query": {}, "counts": {}}

    def combine_rows(self, operation: Callable[..., Tensor], other: object) -> "PointTensor":
        """The result of an arithmetic operator, row by row. It shares this tensor's dictionaries."""
        feats = operation(self.F, other.F if isinstance(other, _Movable) else other)
        result = PointTensor(feats, self.C, self.idx_query, self.weights)
        result.additional_features = self.additional_features
        return result
