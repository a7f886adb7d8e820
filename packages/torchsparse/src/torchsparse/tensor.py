"""Sparse tensors and point tensors. Both are plain holders, which programs edit and subclass."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import torch
from torch import Tensor

from hypervox import nn

from ._generation import NEW, OTHER_GENERATION
from ._rows import Rows
from .utils.tensor_cache import cache_for_new_tensor
from .utils.to_dense import scattered
from .utils.utils import PerAxis, make_ntuple

__all__ = ["PointTensor", "SparseTensor", "get_allow_negative_coordinates", "set_allow_negative_coordinates"]

_Self = TypeVar("_Self", bound="_Movable")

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

    F: Tensor
    C: Tensor

    def to(self: _Self, device: torch.device | str | int | torch.dtype, non_blocking: bool = True) -> _Self:
        """Move the features and the coordinates. A dtype changes the features alone."""
        if not isinstance(device, torch.dtype):
            # A copy to the host that is not waited for could be read before it has arrived.
            non_blocking = non_blocking and torch.device(device).type != "cpu"
            self.C = self.C.to(device, non_blocking=non_blocking)
        self.F = self.F.to(device, non_blocking=non_blocking)
        return self

    def cpu(self: _Self) -> _Self:
        """Move to the host."""
        return self.to("cpu")

    def cuda(self: _Self) -> _Self:
        """Move to the current GPU."""
        self.F = self.F.cuda()
        self.C = self.C.cuda()
        return self

    def half(self: _Self) -> _Self:
        """Make the features float16."""
        return self.to(torch.float16)

    def detach(self: _Self) -> _Self:
        """Leave the graph of gradients."""
        self.F = self.F.detach()
        self.C = self.C.detach()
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

    known_rows: Rows | None = None  # What a layer last found `coords` to hold.
    spatial_range: tuple[int, ...] | None = None

    def __init__(
        self, feats: Tensor, coords: Tensor, stride: PerAxis = 1, spatial_range: PerAxis | None = None
    ) -> None:
        self.feats = feats
        self.coords = coords
        self.stride = make_ntuple(stride, 3)
        if spatial_range is not None:
            self.spatial_range = make_ntuple(spatial_range, 4 if isinstance(spatial_range, int) else len(spatial_range))
        if NEW:
            self._caches = cache_for_new_tensor()
        else:
            self.cmaps: dict[Any, Any] = {}
            self.kmaps: dict[Any, Any] = {}

    @property
    def F(self) -> Tensor:
        """The features."""
        return self.feats

    @F.setter
    def F(self, feats: Tensor) -> None:
        self.feats = feats

    @property
    def C(self) -> Tensor:
        """The coordinates."""
        return self.coords

    @C.setter
    def C(self, coords: Tensor) -> None:
        self.coords = coords

    @property
    def s(self) -> tuple[int, ...]:
        """The stride of each axis."""
        return make_ntuple(self.stride, 3)

    @s.setter
    def s(self, stride: PerAxis) -> None:
        self.stride = make_ntuple(stride, 3)

    def combine_rows(self, operation: Callable[..., Tensor], other: object) -> "SparseTensor":
        """The result of an arithmetic operator, row by row, whatever the other tensor's coordinates."""
        return with_feats(self, operation(self.feats, other.feats if isinstance(other, SparseTensor) else other))

    def dense(self) -> Tensor:
        """The features as a `(*spatial_range, C)` array, with zeros where there is no cell."""
        if self.spatial_range is None:
            raise ValueError("dense() needs a spatial_range: the number of samples and the extent of each axis")
        rows = Rows.of(self.coords, self.s, None if torch.compiler.is_compiling() else self.known_rows)
        return scattered(self.feats, rows.placement, make_ntuple(self.spatial_range, 4))

    def __getattr__(self, name: str) -> NoReturn:
        advice = f". {OTHER_GENERATION}" if name in (("cmaps", "kmaps") if NEW else ("_caches",)) else ""
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{advice}")


nn.register_container(SparseTensor, "feats", lambda x: id(x.coords))


def with_feats(x: SparseTensor, feats: Tensor) -> SparseTensor:
    """A tensor that shares everything with `x` but its features."""
    out = object.__new__(SparseTensor)
    out.feats = feats
    out.coords = x.coords
    out.stride = x.stride
    out.spatial_range = x.spatial_range
    out.known_rows = x.known_rows
    for name in ("_caches",) if NEW else ("cmaps", "kmaps"):
        setattr(out, name, getattr(x, name))
    return out


class PointTensor(_Movable):
    """Features `F` at continuous positions `C`, with dictionaries in which programs keep their links to voxels."""

    def __init__(
        self,
        feats: Tensor,
        coords: Tensor,
        idx_query: dict[Any, Any] | None = None,
        weights: dict[Any, Any] | None = None,
    ) -> None:
        self.F = feats
        self.C = coords
        self.idx_query = {} if idx_query is None else idx_query
        self.weights = {} if weights is None else weights
        self.additional_features: dict[str, Any] = {"idx_query": {}, "counts": {}}

    def combine_rows(self, operation: Callable[..., Tensor], other: object) -> "PointTensor":
        """The result of an arithmetic operator, row by row. It shares this tensor's dictionaries."""
        feats = operation(self.F, other.F if isinstance(other, _Movable) else other)
        result = PointTensor(feats, self.C, self.idx_query, self.weights)
        result.additional_features = self.additional_features
        return result
