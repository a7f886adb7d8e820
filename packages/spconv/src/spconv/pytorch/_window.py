"""What convolutions and pools share: spconv's rules for output cells and for keys."""

import functools
import itertools
import math
from collections.abc import Hashable

import torch
from torch import Tensor

from hypervox.nn import topology
from hypervox.nn.topology import Geometry, PerAxis, Placement, Plan, per_axis

from ..core import ConvAlgo
from ._indices import Indices
from ._pairs import IndiceData
from .core import SparseConvTensor, placement_of
from .modules import SparseModule
from .ops import get_conv_output_size

_VOXEL_COUNT = "max_num_voxels_during_training"
_Axes = tuple[int, ...]


def _geometry(size: _Axes, dilation: _Axes, stride: _Axes, padding: _Axes, subm: bool) -> Geometry:
    if subm:
        if any(k % 2 == 0 for k in size):
            raise ValueError(f"a submanifold layer needs odd kernel sizes, not {list(size)}")
        stride = (1,) * len(size)
        padding = tuple(k // 2 * d for k, d in zip(size, dilation, strict=True))
    taps = itertools.product(*[range(0, k * d, d) for k, d in zip(size, dilation, strict=True)])
    return Geometry(list(taps), stride, padding, contract=True)


_cached_geometry = functools.cache(_geometry)


class WindowLayer(SparseModule):
    """A layer with a window. It derives everything from spconv's own attributes, so spconv's pickles work."""

    ndim: int
    transposed = inverse = record_voxel_count = False

    def __init_subclass__(cls, ndim: int | None = None) -> None:
        super().__init_subclass__()
        if ndim is not None:
            cls.ndim = ndim
            cls.__doc__ = f"{cls.__bases__[-1].__doc__} This one is {ndim}-D."

    def __init__(
        self,
        ndim: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis | None = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        indice_key: Hashable = None,
        subm: bool = False,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.ndim = ndim
        self.subm = subm
        self.indice_key = indice_key
        self.record_voxel_count = record_voxel_count
        self.kernel_size = list(per_axis(kernel_size, ndim, "kernel_size"))
        self.stride = list(per_axis(kernel_size if stride is None else stride, ndim, "stride"))
        self.padding = list(per_axis(padding, ndim, "padding", least=0))
        self.dilation = list(per_axis(dilation, ndim, "dilation"))
        self.algo = algo or (ConvAlgo.MaskImplicitGemm if math.prod(self.kernel_size) <= 32 else ConvAlgo.Native)
        if record_voxel_count and not subm:
            self.register_buffer(_VOXEL_COUNT, torch.zeros(1, dtype=torch.int32))

    def get_max_num_voxels(self) -> Tensor | None:
        """With `record_voxel_count`, the most rows that the layer has given."""
        return getattr(self, _VOXEL_COUNT, None)

    def _convert_saved(self, state: dict[str, Tensor], prefix: str) -> None:
        if self.get_max_num_voxels() is not None:
            state.setdefault(prefix + _VOXEL_COUNT, torch.zeros(1, dtype=torch.int32))

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}, dilation={self.dilation}"

    def _geometry(self) -> Geometry:
        build = _geometry if torch.compiler.is_compiling() else _cached_geometry
        return build(tuple(self.kernel_size), tuple(self.dilation), tuple(self.stride), tuple(self.padding), self.subm)

    def _output_shape(self, shape: list[int]) -> list[int]:
        return get_conv_output_size(shape, self.kernel_size, self.stride, self.padding, self.dilation)

    def _check_input(self, input: SparseConvTensor) -> None:
        if not isinstance(input, SparseConvTensor):
            raise TypeError(f"{type(self).__name__} takes a SparseConvTensor, not a {type(input).__name__}")

    def _check_reuse(self, saved: IndiceData) -> None:
        if not (self.subm and saved.is_subm):
            raise ValueError(f"the indice_key {self.indice_key!r} is taken, and only submanifold layers may share one")
        if (saved.ksize, saved.dilation) != (self.kernel_size, self.dilation):
            raise ValueError(
                f"layers that share the indice_key {self.indice_key!r} need one kernel size and dilation, "
                f"not {saved.ksize} and {saved.dilation}, then {self.kernel_size} and {self.dilation}"
            )

    def _join(self, input: SparseConvTensor) -> tuple[Plan, Placement, SparseConvTensor]:
        """Return the plan, the input's placement, and the output, which still has the input's features."""
        if len(input.spatial_shape) != self.ndim:
            raise ValueError(f"the layer has {self.ndim} dimensions, but its input has {len(input.spatial_shape)}")
        saved = input.find_indice_pair(self.indice_key)
        if saved is not None:
            self._check_reuse(saved)
        placement = placement_of(input, None if saved is None else saved.placement)
        output = input.shadow_copy()
        cells = placement.cells
        geometry = self._geometry()
        shape = output.spatial_shape
        if self.subm:
            plan = Plan(cells, cells, geometry)
        else:
            output.spatial_shape = self._output_shape(shape)
            if min(output.spatial_shape) < 1:
                raise ValueError(f"the spatial_shape {shape} is too small for {self.extra_repr()}")
            geometry = geometry.within(0, output.spatial_shape)
            if self.transposed:
                plan = topology.transposed_plan(cells, geometry, topology.spread)
            else:
                plan = topology.plan(cells, geometry, topology.covering)
            output.tracked_indices = Indices(Placement(plan.target))
            if self.record_voxel_count and (most := self.get_max_num_voxels()) is not None:
                most.clamp_(min=plan.target.rows)
        output.indice_dict = dict(input.indice_dict)
        if self.indice_key is not None:
            ends = input.tracked_indices, output.tracked_indices
            shapes = shape, list(output.spatial_shape)
            output.indice_dict[self.indice_key] = IndiceData(self, plan, placement, ends, shapes)
        return plan, placement, output
