"""The layers whose positional arguments 0.5 changed. Each also takes the keywords of 0.5.

A class that names its native base again counts every instance of that as its own, such as those inside a block.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hypervox import nn
from hypervox.nn import PoolingMode, RegionType

from .. import MinkowskiPooling as pooling
from ..MinkowskiChannelwiseConvolution import MinkowskiChannelwiseConvolution as _Channelwise
from ..MinkowskiCommon import StrideType, convert_to_int_list, convert_to_int_tensor
from ..MinkowskiConvolution import MinkowskiConvolution as _Convolution
from ..MinkowskiConvolution import MinkowskiConvolutionTranspose as _ConvolutionTranspose
from ..MinkowskiKernelGenerator import KernelGenerator as _KernelGenerator
from ..MinkowskiNormalization import MinkowskiInstanceNorm as _InstanceNorm
from .enumerations import GlobalPoolingMode

__all__ = [
    "KernelGenerator",
    "MinkowskiAvgPooling",
    "MinkowskiChannelwiseConvolution",
    "MinkowskiConvolution",
    "MinkowskiConvolutionTranspose",
    "MinkowskiGlobalAvgPooling",
    "MinkowskiGlobalPooling",
    "MinkowskiGlobalSumPooling",
    "MinkowskiInstanceNorm",
    "MinkowskiMaxPooling",
    "MinkowskiPoolingTranspose",
    "MinkowskiSumPooling",
]


def _hybrid_offsets(sizes: list[int], axis_types: Sequence[RegionType] | None) -> Tensor:
    """An axis of even size runs from -((k - 1) // 2) to k // 2: the next odd size, less its first step."""
    odd = [size | 1 for size in sizes]
    shape = nn.KernelGenerator(odd, region_type=RegionType.HYBRID, axis_types=axis_types, dimension=len(sizes))
    offsets = shape.get_kernel()[1]
    return offsets[(offsets >= -((torch.tensor(sizes) - 1) // 2)).all(1)]


class KernelGenerator(_KernelGenerator):
    """A kernel's shape, with the arguments of 0.4."""

    def __init__(
        self,
        kernel_size: StrideType = -1,
        stride: StrideType = 1,
        dilation: StrideType = 1,
        is_transpose: bool = False,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offsets: Any = None,
        axis_types: Sequence[RegionType] | None = None,
        dimension: int = -1,
        *,
        expand_coordinates: bool = False,
    ) -> None:
        listed = region_type == RegionType.HYBRID and dimension > 0
        if listed:
            region_offsets = _hybrid_offsets(convert_to_int_list(kernel_size, dimension), axis_types)
        region = RegionType.CUSTOM if listed else region_type
        window = kernel_size, stride, dilation, is_transpose
        super().__init__(*window, region, region_offsets, expand_coordinates, axis_types, dimension)
        self.stride, self.dilation = (convert_to_int_tensor(value, dimension) for value in (stride, dilation))


def _with_stride(shape: nn.KernelGenerator | None, stride: StrideType) -> nn.KernelGenerator | None:
    """In 0.4 a layer's own stride counts, not its generator's."""
    if shape is None or convert_to_int_list(stride, shape.dimension) == shape.kernel_stride:
        return shape
    window = shape.kernel_size, stride, shape.kernel_dilation, shape.is_transpose, shape.region_type
    return nn.KernelGenerator(
        *window, shape.region_offsets, shape.expand_coordinates, shape.axis_types, shape.dimension
    )


class _Windowed(torch.nn.Module):
    kernel_generator: Any

    def _describe(self) -> None:
        shape = self.kernel_generator
        self.kernel_size, self.stride, self.dilation = (
            torch.tensor(sizes, dtype=torch.int32, device="cpu")
            for sizes in (shape.kernel_size, shape.kernel_stride, shape.kernel_dilation)
        )
        self.kernel_volume = shape.kernel_volume
        self.has_bias = getattr(self, "bias", None) is not None

    def forward(self, input: nn.SparseTensor, coords: Any = None, *, coordinates: Any = None) -> nn.SparseTensor:
        target = coordinates if coords is None else coords
        return super().forward(input, target.to(input.device) if isinstance(target, Tensor) else target)


class _Convolving(_Windowed):
    # `fuse` trusts `forward_folded` only where the class that defines `forward` defines it too.
    forward = _Windowed.forward
    forward_folded = nn.ConvolutionBase.forward_folded


class MinkowskiConvolution(_Convolving, _Convolution, nn.Convolution):  # type: ignore[misc]
    """`hypervox.nn.Convolution`, with the arguments of 0.4."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: StrideType = -1,
        stride: StrideType = 1,
        dilation: StrideType = 1,
        has_bias: bool = False,
        kernel_generator: nn.KernelGenerator | None = None,
        dimension: int | None = None,
        **later: Any,
    ) -> None:
        window = kernel_size, stride, dilation, later.pop("bias", has_bias), _with_stride(kernel_generator, stride)
        super().__init__(in_channels, out_channels, *window, dimension=dimension, **later)
        self._describe()


class MinkowskiConvolutionTranspose(_Convolving, _ConvolutionTranspose, nn.ConvolutionTranspose):  # type: ignore[misc]
    """`hypervox.nn.ConvolutionTranspose`, with the arguments of 0.4."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: StrideType = -1,
        stride: StrideType = 1,
        dilation: StrideType = 1,
        has_bias: bool = False,
        kernel_generator: nn.KernelGenerator | None = None,
        generate_new_coords: bool = False,
        dimension: int | None = None,
        **later: Any,
    ) -> None:
        window = kernel_size, stride, dilation, later.pop("bias", has_bias), _with_stride(kernel_generator, stride)
        self.generate_new_coords = later.pop("expand_coordinates", generate_new_coords)
        super().__init__(in_channels, out_channels, *window, self.generate_new_coords, dimension=dimension, **later)
        self._describe()


class MinkowskiChannelwiseConvolution(_Windowed, _Channelwise, nn.ChannelwiseConvolution):
    """`hypervox.nn.ChannelwiseConvolution`, with the arguments of 0.4."""

    def __init__(
        self,
        in_channels: int,
        kernel_size: StrideType = -1,
        stride: StrideType = 1,
        dilation: StrideType = 1,
        has_bias: bool = False,
        kernel_generator: nn.KernelGenerator | None = None,
        dimension: int = -1,
        **later: Any,
    ) -> None:
        window = kernel_size, stride, dilation, later.pop("bias", has_bias), _with_stride(kernel_generator, stride)
        super().__init__(in_channels, *window, dimension, **later)
        self._describe()


class _Pooling(_Windowed):
    def __init__(
        self,
        kernel_size: StrideType = -1,
        stride: StrideType = 1,
        dilation: StrideType = 1,
        kernel_generator: nn.KernelGenerator | None = None,
        dimension: int | None = None,
        **later: Any,
    ) -> None:
        window = kernel_size, stride, dilation, _with_stride(kernel_generator, stride)
        super().__init__(*window, dimension=dimension, **later)
        self._describe()


class MinkowskiAvgPooling(_Pooling, pooling.MinkowskiAvgPooling, nn.AvgPooling):  # type: ignore[misc]
    """`hypervox.nn.AvgPooling`, with the arguments of 0.4."""


class MinkowskiMaxPooling(_Pooling, pooling.MinkowskiMaxPooling, nn.MaxPooling):  # type: ignore[misc]
    """`hypervox.nn.MaxPooling`, with the arguments of 0.4."""


class MinkowskiSumPooling(_Pooling, pooling.MinkowskiSumPooling, nn.SumPooling):  # type: ignore[misc]
    """`hypervox.nn.SumPooling`, with the arguments of 0.4."""


class MinkowskiPoolingTranspose(_Pooling, pooling.MinkowskiPoolingTranspose, nn.PoolingTranspose):  # type: ignore[misc]
    """`hypervox.nn.PoolingTranspose`, with the arguments of 0.4."""


class MinkowskiGlobalPooling(pooling.MinkowskiGlobalPooling):
    """The mean of each sample, or without `average` its sum."""

    def __init__(
        self, average: bool = True, mode: object = GlobalPoolingMode.AUTO, *, dimension: object = None
    ) -> None:
        super().__init__(PoolingMode.GLOBAL_AVG_POOLING_DEFAULT if average else PoolingMode.GLOBAL_SUM_POOLING_DEFAULT)
        self.average = average


class MinkowskiGlobalSumPooling(MinkowskiGlobalPooling):
    """The sum of each sample."""

    def __init__(self, mode: object = GlobalPoolingMode.AUTO) -> None:
        super().__init__(False, mode)


class MinkowskiGlobalAvgPooling(MinkowskiGlobalPooling):
    """The mean of each sample."""

    def __init__(self, mode: object = GlobalPoolingMode.AUTO) -> None:
        super().__init__(True, mode)


class MinkowskiInstanceNorm(_InstanceNorm, nn.InstanceNorm):
    """`hypervox.nn.InstanceNorm`, with the arguments of 0.4."""

    def __init__(self, num_features: int, mode: object = GlobalPoolingMode.AUTO, *, dimension: object = None) -> None:
        super().__init__(num_features)
