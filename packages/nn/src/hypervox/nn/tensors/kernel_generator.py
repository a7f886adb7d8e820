"""The shape of a kernel."""

import copy
import enum
import inspect
import itertools
import math
import traceback
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hypervox import coords

from .._arguments import PerAxis, per_axis, require_dimension
from ..topology import Geometry

_LARGEST_LISTED_BLOCK = 4096


class RegionType(enum.IntEnum):
    """The kinds of kernel shape. `HYBRID` is a cube on some axes and a cross on the others."""

    HYPER_CUBE = 0
    HYPER_CROSS = 1
    CUSTOM = 2
    HYBRID = 3


def _custom_offsets(offsets: ArrayLike | Tensor, dimension: int) -> list[list[int]]:
    array = np.asarray(offsets.cpu() if isinstance(offsets, Tensor) else offsets)
    if array.ndim != 2 or array.shape[1] != dimension or not len(array):
        raise ValueError(f"a custom kernel needs region_offsets of shape (count, {dimension}), not {array.shape}")
    if (array != np.floor(array)).any() or not np.isfinite(array).all():
        raise ValueError("region_offsets must be whole numbers")
    return array.astype(np.int64).tolist()


class KernelGenerator:
    """A kernel's shape, stride and dilation, for convolution and pooling layers.

    `region_offsets` is `(K, D)` and counts in cells of the input. `axis_types` gives `HYPER_CUBE` or `HYPER_CROSS` for
    each axis of a `HYBRID` kernel.

    >>> KernelGenerator(3, region_type=RegionType.HYPER_CROSS, dimension=4).kernel_volume
    9
    """

    def __init__(
        self,
        kernel_size: PerAxis | None = None,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        is_transpose: bool = False,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offsets: ArrayLike | Tensor | None = None,
        expand_coordinates: bool = False,
        axis_types: Sequence[RegionType] | None = None,
        dimension: int | None = None,
    ) -> None:
        self.dimension = dimension = require_dimension(dimension)
        self._geometry: Geometry | None = None
        self.region_type = RegionType(region_type)
        self.region_offsets = torch.empty(0, dtype=torch.int32) if region_offsets is None else region_offsets
        self.axis_types = axis_types
        self.is_transpose = is_transpose
        self.expand_coordinates = expand_coordinates
        if kernel_size is None and self.region_type == RegionType.CUSTOM:
            kernel_size = np.ptp(self._unit_offsets(), axis=0) + 1
        if kernel_size is None:
            raise ValueError("kernel_size must be given, or else a kernel_generator, but both are missing")
        self.kernel_size = list(per_axis(kernel_size, dimension, "kernel_size"))
        self.kernel_stride = list(per_axis(stride, dimension, "stride"))
        self.kernel_dilation = list(per_axis(1 if dilation is False else dilation, dimension, "dilation"))
        self.requires_strided_coordinates = max(self.kernel_stride) == 1  # As MinkowskiEngine names and means it.
        self.is_block = self.region_type == RegionType.HYPER_CUBE and self.kernel_size == self.kernel_stride
        self.kernel_volume = math.prod(self.kernel_size)
        # Pooling over a block needs no offsets, so a large one lists them only if asked.
        if not self.is_block or self.kernel_volume <= _LARGEST_LISTED_BLOCK:
            self.kernel_volume = self.geometry.volume

    @property
    def geometry(self) -> Geometry:
        """The kernel's offsets and stride, for `hypervox.nn.topology`."""
        if self._geometry is None:
            dilation = self.kernel_dilation
            offsets = [[o * d for o, d in zip(row, dilation, strict=True)] for row in self._unit_offsets()]
            self._geometry = Geometry(offsets, self.kernel_stride)
        elif self._geometry.stride != tuple(self.kernel_stride):  # Programs assign the stride.
            self._geometry = Geometry(self._geometry.offsets, self.kernel_stride)
        return self._geometry

    @property
    def offsets(self) -> tuple[int, ...]:
        """The offsets in the order of the weights, flat and dilated."""
        return self.geometry.reach

    @property
    def is_symmetric(self) -> bool:
        """Whether the offsets, read backwards, are their own negatives."""
        return self.geometry.is_symmetric

    def block_geometry(self) -> Geometry:
        """The window of pooling as large as its stride: the block itself, neither centred nor dilated."""
        coords.cube_offsets(self.kernel_size)  # Which refuses a block too large to list.
        return Geometry(list(itertools.product(*map(range, self.kernel_size))), self.kernel_stride)

    def get_kernel(self, tensor_stride: PerAxis = 1, is_transpose: bool = False) -> tuple[RegionType, Tensor, int]:
        """The region type, offsets and volume to give to `CoordinateManager.kernel_map`.

        The offsets are empty for a cube or a cross. They count in cells, so neither argument changes them.
        """
        if self.region_type in (RegionType.HYPER_CUBE, RegionType.HYPER_CROSS):
            return self.region_type, torch.empty(0, dtype=torch.int32), self.kernel_volume
        return RegionType.CUSTOM, torch.tensor(self._unit_offsets(), dtype=torch.int32), self.kernel_volume

    def _unit_offsets(self) -> Sequence[Sequence[int]]:
        if self.region_type == RegionType.HYPER_CUBE:
            return coords.cube_offsets(self.kernel_size)
        if self.region_type == RegionType.HYPER_CROSS:
            return coords.cross_offsets(self.kernel_size)
        if self.region_type == RegionType.CUSTOM:
            return _custom_offsets(self.region_offsets, self.dimension)
        if self.axis_types is None or not set(self.axis_types) <= {RegionType.HYPER_CUBE, RegionType.HYPER_CROSS}:
            raise ValueError("a hybrid kernel needs axis_types: HYPER_CUBE or HYPER_CROSS for each axis")
        return coords.hybrid_offsets(self.kernel_size, [kind == RegionType.HYPER_CROSS for kind in self.axis_types])

    def __repr__(self) -> str:
        return (
            f"KernelGenerator(kernel_size={self.kernel_size}, stride={self.kernel_stride}, "
            f"dilation={self.kernel_dilation}, region_type={self.region_type.name})"
        )


def _builder_level(layer: object) -> int:
    """The `stacklevel`, for the caller, of the line that builds `layer`: the first beyond its constructors."""
    inside = [frame.f_locals.get("self") is layer for frame, _ in traceback.walk_stack(inspect.currentframe())]
    return inside.index(False, inside.index(True))


def _warn_of_overruled(
    layer: object, shape: KernelGenerator, kernel_size: PerAxis | None, stride: PerAxis, dilation: PerAxis
) -> None:
    """Warn of each argument that is neither at its default nor what the generator has."""
    arguments: list[tuple[str, PerAxis | None, int | None, list[int]]]
    arguments = [("stride", stride, 1, shape.kernel_stride), ("dilation", dilation, 1, shape.kernel_dilation)]
    if shape.region_type != RegionType.CUSTOM:
        arguments.append(("kernel_size", kernel_size, None, shape.kernel_size))
    for name, value, default, used in arguments:
        if value is None or value is False:
            continue
        values = np.ravel(value.cpu() if isinstance(value, Tensor) else value).tolist()
        if set(values) != {default} and used not in (values, values * shape.dimension):
            message = f"{name}={value} is ignored, since the kernel_generator has {used}"
            warnings.warn(message, stacklevel=_builder_level(layer))


def layer_shape(
    layer: object,
    given: KernelGenerator | None,
    kernel_size: PerAxis | None,
    stride: PerAxis,
    dilation: PerAxis,
    dimension: int | None,
    is_transpose: bool = False,
    expand_coordinates: bool = False,
) -> KernelGenerator:
    """The kernel that a layer's arguments describe. A given generator overrules the size, stride and dilation."""
    if given is None:
        given = KernelGenerator(kernel_size, stride, dilation, is_transpose, dimension=dimension)
    elif dimension not in (None, given.dimension):
        raise ValueError(f"the layer has dimension {dimension}, but its kernel_generator has {given.dimension}")
    else:
        _warn_of_overruled(layer, given, kernel_size, stride, dilation)
    if expand_coordinates:
        given = copy.copy(given)  # Other layers may share it.
        given.expand_coordinates = True
    return given
