"""Convolution layers."""

import math

import torch
from torch import Tensor, nn

from hypervox import kernels

from ._arguments import PerAxis
from ._kernel_generator import KernelGenerator, layer_shape
from ._module import SparseModule, Target, describe, output_key
from ._rows import as_float
from ._sparse_tensor import SparseTensor

_BUNDLE_CHANNELS = 32


def _bundles(kernel: Tensor, groups: int) -> Tensor:
    """A grouped kernel as `(bundles, K, in, out)` block-diagonal ones, since very narrow products are slow."""
    volume, narrow_in, narrow_out = kernel.shape[0], kernel.shape[1], kernel.shape[2] // groups
    size = max(n for n in range(1, max(_BUNDLE_CHANNELS // narrow_in, 1) + 1) if groups % n == 0)
    blocks = kernel.reshape(volume, 1, narrow_in, groups // size, size, narrow_out).movedim(3, 0)
    diagonal = torch.eye(size, dtype=kernel.dtype, device=kernel.device)[:, None, :, None]
    return (blocks * diagonal).reshape(groups // size, volume, size * narrow_in, size * narrow_out)


def convolution(
    input: SparseTensor,
    kernel: Tensor,
    shape: KernelGenerator,
    bias: Tensor | None = None,
    coordinates: Target = None,
    *,
    transposed: bool = False,
    groups: int = 1,
    residual: SparseTensor | None = None,
    relu: bool = False,
) -> SparseTensor:
    """`Convolution`, or `ConvolutionTranspose`, with a `(K, in / groups, out)` kernel; `(in, out)` stands for `K` = 1.

    The result is ``relu(convolved + bias + residual)``, in one pass where `residual` is on the output's coordinates.
    """
    key = output_key(input, shape, coordinates, transposed)
    features, kernel = as_float(input._F, kernel.dtype), kernel[None] if kernel.dim() == 2 else kernel
    if kernel.shape[0] != shape.kernel_volume:
        raise ValueError(f"the kernel has {kernel.shape[0]} offsets, but its shape has {shape.kernel_volume}")
    training = torch.is_grad_enabled() and (features.requires_grad or kernel.requires_grad)
    maps = input._manager._convolution_maps(input.coordinate_map_key, key, shape, transposed, training)
    bias = None if bias is None else bias.reshape(-1)
    if groups == 1 and (residual is None or residual.coordinate_map_key._set is key._set):
        added = None if residual is None else residual._F
        return input._like(kernels.convolution(features, kernel, *maps, bias=bias, residual=added, relu=relu), key)
    if groups < 1 or kernel.shape[2] % groups:
        raise ValueError(f"{kernel.shape[2]} output channels do not divide into {groups} groups")
    if features.shape[1] != kernel.shape[1] * groups:
        taken = kernel.shape[1] * groups
        raise ValueError(f"the features have {features.shape[1]} channels, but the kernel takes {taken}")
    bundles = _bundles(kernel, groups).unbind()
    biases = [None] * len(bundles) if bias is None else bias.chunk(len(bundles))
    parts = zip(features.chunk(len(bundles), 1), bundles, biases, strict=True)
    out = input._like(kernels.concatenate([kernels.convolution(x, w, *maps, bias=b) for x, w, b in parts]), key)
    if residual is not None:
        out = out + residual
    return out._like(kernels.relu(out._F)) if relu else out


def _draw(kernel: Tensor, bias: Tensor | None, fan: int) -> None:
    for parameter in (kernel, bias):
        if parameter is not None:
            nn.init.uniform_(parameter, -1 / math.sqrt(fan), 1 / math.sqrt(fan))


class ConvolutionBase(SparseModule):
    """The base of the three convolutions, none of which is an instance of another."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        is_transpose: bool = False,
        expand_coordinates: bool = False,
        convolution_mode: object = None,
        dimension: int | None = None,
        *,
        groups: int = 1,
    ) -> None:
        super().__init__()
        if min(in_channels, out_channels) < 1:
            raise ValueError(f"channel counts must be positive, not {in_channels} and {out_channels}")
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"{in_channels} and {out_channels} channels do not divide into {groups} groups")
        shape = layer_shape(
            kernel_generator, kernel_size, stride, dilation, dimension, is_transpose, expand_coordinates
        )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_generator, self.dimension = shape, shape.dimension
        self.is_transpose, self.convolution_mode = is_transpose, convolution_mode
        self.use_mm = shape.kernel_volume == 1 and max(shape.kernel_stride) == 1
        volume = () if self.use_mm else (shape.kernel_volume,)
        self.kernel = nn.Parameter(torch.empty(*volume, in_channels // groups, out_channels))
        self.bias = nn.Parameter(torch.empty(1, out_channels)) if bias else None
        if not isinstance(self, (Convolution, ConvolutionTranspose, GenerativeConvolutionTranspose)):
            ConvolutionBase.reset_parameters(self)  # A direct subclass calls its own once it has set its attributes.
        elif is_transpose:
            self.reset_parameters(True)
        else:
            self.reset_parameters()

    def reset_parameters(self, is_transpose: bool | None = None) -> None:
        """Draw the parameters uniformly, within one over the square root of the fan: out if transposed, else in."""
        by_output = self.is_transpose if is_transpose is None else is_transpose
        channels = self.out_channels if by_output else self.in_channels
        _draw(self.kernel, self.bias, channels // self.groups * self.kernel_generator.kernel_volume)

    def _convolve(
        self, input: SparseTensor, coordinates: Target = None, residual: SparseTensor | None = None, relu: bool = False
    ) -> SparseTensor:
        return convolution(
            input,
            self.kernel,
            self.kernel_generator,
            self.bias,
            coordinates,
            transposed=self.is_transpose,
            groups=self.groups,
            residual=residual,
            relu=relu,
        )

    def forward(self, input: SparseTensor, coordinates: Target = None) -> SparseTensor:
        """Convolve, onto `coordinates` if they are given: a sparse tensor, its key, or `(M, 1 + D)` cells."""
        return self._convolve(input, coordinates)

    def extra_repr(self) -> str:
        grouping = f", groups={self.groups}" if self.groups > 1 else ""
        return f"in={self.in_channels}, out={self.out_channels}, {describe(self.kernel_generator)}{grouping}"


class Convolution(ConvolutionBase):
    """``out(u) = sum(x(u + offset[k] * dilation * input_stride) @ kernel[k] for k in range(K)) + bias``.

    `kernel` is `(K, in / groups, out)`, less its first axis at size 1 and stride 1; `bias` is `(1, out)`. The output is
    on the input's coordinates, strided; with `expand_coordinates`, on every cell that reads an input.

    >>> x = SparseTensor(torch.ones(2, 3), torch.tensor([[0, 4, 1], [0, -2, 7]]))
    >>> Convolution(3, 8, kernel_size=2, stride=2, dimension=2)(x).C.tolist()
    [[0, -2, 6], [0, 4, 0]]
    """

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
        *,
        groups: int = 1,
    ) -> None:
        common = in_channels, out_channels, kernel_size, stride, dilation, bias, kernel_generator
        ConvolutionBase.__init__(self, *common, False, expand_coordinates, convolution_mode, dimension, groups=groups)


class ConvolutionTranspose(ConvolutionBase):
    """The adjoint of `Convolution`, with offsets scaled by the output's stride.

    It returns to the set that its input was strided from; failing that, to the manager's first set of that stride;
    failing that, or with `expand_coordinates`, to every cell that it reaches.
    """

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
        *,
        groups: int = 1,
    ) -> None:
        common = in_channels, out_channels, kernel_size, stride, dilation, bias, kernel_generator
        ConvolutionBase.__init__(self, *common, True, expand_coordinates, convolution_mode, dimension, groups=groups)


class GenerativeConvolutionTranspose(ConvolutionBase):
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
        *,
        groups: int = 1,
    ) -> None:
        common = in_channels, out_channels, kernel_size, stride, dilation, bias, kernel_generator
        ConvolutionBase.__init__(self, *common, True, True, convolution_mode, dimension, groups=groups)


def channelwise_convolution(
    input: SparseTensor, kernel: Tensor, shape: KernelGenerator, bias: Tensor | None = None, coordinates: Target = None
) -> SparseTensor:
    """`ChannelwiseConvolution` with a `(K, C)` kernel."""
    key, manager = output_key(input, shape, coordinates, False), input._manager
    if input._F.shape[1] != kernel.shape[-1]:
        raise ValueError(f"the features have {input._F.shape[1]} channels, but the kernel takes {kernel.shape[-1]}")
    source = manager._resolve(input.coordinate_map_key)
    table = manager._neighbours(source, manager._resolve(key), shape.offsets, source.stride)
    out = kernels.gather_reduce(as_float(input._F, kernel.dtype), table, channel_weights=kernel)
    return input._like(out if bias is None else out.add_(bias), key)


class ChannelwiseConvolution(SparseModule):
    """``out(u) = sum(x(u + offset[k] * dilation * input_stride) * kernel[k] for k in range(K)) + bias``.

    Each channel has a filter of its own: `kernel` is `(K, C)` and `bias` is `(1, C)`.
    """

    def __init__(
        self,
        in_channels: int,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        dimension: int | None = -1,
    ) -> None:
        super().__init__()
        if in_channels < 1:
            raise ValueError(f"in_channels must be positive, not {in_channels}")
        shape = layer_shape(kernel_generator, kernel_size, stride, dilation, dimension, constructors=1)
        self.in_channels = self.out_channels = in_channels
        self.kernel_generator, self.dimension = shape, shape.dimension
        self.kernel_shape = shape.kernel_volume, in_channels
        self.kernel = nn.Parameter(torch.empty(self.kernel_shape))
        self.bias = nn.Parameter(torch.empty(1, in_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self, is_transpose: bool = False) -> None:
        """Draw the parameters uniformly, within one over the square root of `K * C`."""
        _draw(self.kernel, self.bias, self.kernel.numel())

    def forward(self, input: SparseTensor, coords: Target = None) -> SparseTensor:
        """Convolve, onto `coords` if they are given."""
        return channelwise_convolution(input, self.kernel, self.kernel_generator, self.bias, coords)

    def extra_repr(self) -> str:
        return f"in={self.in_channels}, {describe(self.kernel_generator)}"
