"""Convolution layers."""

import math

import torch
from torch import Tensor, nn

from hypervox import kernels

from ._arguments import PerAxis
from ._kernel_generator import KernelGenerator
from ._keys import CoordinateMapKey
from ._sparse_tensor import SparseTensor


class Convolution(nn.Module):
    """``out(u) = sum(x(u + offset[k] * dilation * input_stride) @ kernel[k] for k in range(K)) + bias``.

    `kernel` is `(K, in, out)`, or `(in, out)` at size 1 and stride 1; `bias` is `(1, out)`. The output is on the
    input's coordinates, strided; with `expand_coordinates`, on every cell that reads an input.

    >>> x = SparseTensor(torch.ones(2, 3), torch.tensor([[0, 4, 1], [0, -2, 7]]))
    >>> Convolution(3, 8, kernel_size=2, stride=2, dimension=2)(x).C.tolist()
    [[0, -2, 6], [0, 4, 0]]
    """

    is_transpose = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        convolution_mode: object = None,
        dimension: int | None = None,
    ) -> None:
        super().__init__()
        if min(in_channels, out_channels) < 1:
            raise ValueError(f"channel counts must be positive, not {in_channels} and {out_channels}")
        shape = kernel_generator
        if shape is None:
            shape = KernelGenerator(kernel_size, stride, dilation, self.is_transpose, dimension=dimension)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_generator, self.dimension = shape, shape.dimension
        self.expand_coordinates = expand_coordinates or shape.expand_coordinates
        self.use_mm = shape.kernel_volume == 1 and max(shape.kernel_stride) == 1
        volume = () if self.use_mm else (shape.kernel_volume,)
        self.kernel = nn.Parameter(torch.empty(*volume, in_channels, out_channels))
        self.bias = nn.Parameter(torch.empty(1, out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the parameters uniformly, within one over the square root of the fan."""
        channels = self.out_channels if self.is_transpose else self.in_channels
        bound = 1 / math.sqrt(channels * self.kernel_generator.kernel_volume)
        for parameter in (self.kernel, self.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)

    def _output_key(self, x: SparseTensor, given: Tensor | CoordinateMapKey | SparseTensor | None) -> CoordinateMapKey:
        manager, key, shape = x._manager, x.coordinate_map_key, self.kernel_generator
        if given is None:
            find = manager._transposed_key if self.is_transpose else manager._output_key
            return find(key, shape, self.expand_coordinates)
        if isinstance(given, Tensor):
            rescale = manager._finer if self.is_transpose else manager._coarser
            return manager.insert_and_map(given, rescale(manager._resolve(key), shape.kernel_stride))[0]
        return given if isinstance(given, CoordinateMapKey) else given.coordinate_map_key

    def forward(
        self, input: SparseTensor, coordinates: Tensor | CoordinateMapKey | SparseTensor | None = None
    ) -> SparseTensor:
        """Convolve, onto `coordinates` if they are given."""
        if not isinstance(input, SparseTensor):
            raise TypeError(f"{type(self).__name__} takes a SparseTensor, not {type(input).__name__}")
        if self.dimension != input.D:
            raise ValueError(f"the layer has dimension {self.dimension}, but its input has {input.D}")
        key, features, kernel = self._output_key(input, coordinates), input.F, self.kernel
        training = torch.is_grad_enabled() and (features.requires_grad or kernel.requires_grad)
        maps = input._manager._convolution_maps(
            input.coordinate_map_key, key, self.kernel_generator, self.is_transpose, training
        )
        bias = None if self.bias is None else self.bias.reshape(-1)
        return input._like(
            kernels.convolution(features, kernel[None] if self.use_mm else kernel, *maps, bias=bias), key
        )

    def extra_repr(self) -> str:
        shape = self.kernel_generator
        return (
            f"in={self.in_channels}, out={self.out_channels}, kernel_size={shape.kernel_size}, "
            f"stride={shape.kernel_stride}, dilation={shape.kernel_dilation}"
        )


class ConvolutionTranspose(Convolution):
    """The adjoint of `Convolution`, with offsets scaled by the output's stride.

    It returns to the set that its input was strided from; failing that, to the manager's first set of that stride;
    failing that, or with `expand_coordinates`, to every cell that it reaches.
    """

    is_transpose = True


class GenerativeConvolutionTranspose(ConvolutionTranspose):
    """A transposed convolution that writes to every cell that it reaches."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        convolution_mode: object = None,
        dimension: int | None = None,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            dilation,
            bias,
            kernel_generator,
            True,
            convolution_mode,
            dimension,
        )
