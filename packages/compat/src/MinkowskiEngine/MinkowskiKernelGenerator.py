"""Kernel shapes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from hypervox import nn
from MinkowskiEngineBackend._C import RegionType
from MinkowskiEngineBackend._counterparts import Counterpart

from .MinkowskiCommon import StrideType, convert_to_int_list


class KernelGenerator(nn.KernelGenerator, Counterpart): ...


class _Region(NamedTuple):
    kernel_size: list[int]
    kernel_stride: list[int]
    kernel_dilation: list[int]
    region_type: RegionType
    offset: Any
    D: int


class KernelRegion(_Region):
    """A kernel's arguments as a tuple, with a size, stride and dilation for each axis."""

    def __new__(
        cls,
        kernel_size: StrideType,
        kernel_stride: StrideType,
        kernel_dilation: StrideType,
        region_type: RegionType,
        offset: Any,
        dimension: int,
    ) -> "KernelRegion":
        size, stride, dilation = (
            convert_to_int_list(v, dimension) for v in (kernel_size, kernel_stride, kernel_dilation)
        )
        return super().__new__(cls, size, stride, dilation, region_type, offset, dimension)


def get_kernel_volume(
    region_type: RegionType,
    kernel_size: StrideType,
    region_offset: Any,
    axis_types: Sequence[RegionType] | None,
    dimension: int,
) -> int:
    """The number of offsets in a kernel."""
    return convert_region_type(region_type, 1, kernel_size, 1, 1, region_offset, axis_types, dimension)[2]


def convert_region_type(
    region_type: RegionType,
    tensor_stride: StrideType,
    kernel_size: StrideType,
    up_stride: StrideType,
    dilation: StrideType,
    region_offset: Any,
    axis_types: Sequence[RegionType] | None,
    dimension: int,
    center: bool = True,
) -> tuple[RegionType, Tensor, int]:
    """`KernelGenerator.get_kernel`: a hybrid kernel becomes a custom one. Offsets count in cells, unscaled."""
    if not center and region_type == RegionType.HYBRID:
        raise ValueError("a hybrid kernel is always centred; give a custom kernel's offsets for any other placing")
    region = nn.RegionType(region_type)
    axes = None if axis_types is None else [nn.RegionType(kind) for kind in axis_types]
    shape = KernelGenerator(kernel_size, 1, dilation, False, region, region_offset, False, axes, dimension)
    kind, offsets, volume = shape.get_kernel(tensor_stride)
    return RegionType(kind), offsets, volume
