"""Convolution layers."""

import functools
import math

import torch
from torch import Tensor, nn

from hypervox import kernels
from hypervox.kernels.internals import member

from .._arguments import PerAxis
from ..tensors.kernel_generator import KernelGenerator, layer_shape
from ..tensors.sparse import SparseTensor
from ..topology import Plan
from ..topology.rows import as_float
from .module import SparseModule, Target, describe, plan_for

_WIDEST_CHANNELWISE_GROUP = 2


def _grouped(plan: Plan, features: Tensor, kernel: Tensor, bias: Tensor | None, groups: int) -> Tensor:
    """Each group apart. One block-diagonal product would be faster, but its zeros spread infinity and NaN."""
    if groups < 1 or kernel.shape[2] % groups:
        raise ValueError(f"{kernel.shape[2]} output channels do not divide into {groups} groups")
    width = kernel.shape[1]
    if features.shape[1] != width * groups:
        raise ValueError(f"the features have {features.shape[1]} channels, but the kernel takes {width * groups}")
    as_given = features.dtype == kernel.dtype and not _is_autocast(features)
    if width <= _WIDEST_CHANNELWISE_GROUP and as_given:  # Very narrow products are slow.
        inputs = (features[:, i::width].repeat_interleave(kernel.shape[2] // groups, 1) for i in range(width))
        out = functools.reduce(kernels.add, [plan.reduce(x, "sum", kernel[:, i]) for i, x in enumerate(inputs)])
        return out if bias is None else out + bias
    biases = [None] * groups if bias is None else bias.chunk(groups)
    parts = zip(features.chunk(groups, 1), kernel.chunk(groups, 2), biases, strict=True)
    return kernels.concatenate([plan.convolve(x, weight, shift) for x, weight, shift in parts])


def _is_autocast(features: Tensor) -> bool:
    return features.device.type in ("cpu", "cuda") and torch.is_autocast_enabled(features.device.type)


def _fits(residual: SparseTensor, plan: Plan, kernel: Tensor) -> bool:
    """Whether the kernel's own pass can add it: a plain sum would join no cells, and neither broadcast nor promote."""
    added = residual.F
    same_type = added.dtype == kernel.dtype or (added.is_floating_point() and _is_autocast(added))
    return residual.cells is plan.target and added.shape[1] == kernel.shape[2] and same_type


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
    plan = plan_for(input, shape, coordinates, transposed)
    features = as_float(input.F, kernel.dtype)
    kernel = kernel[None] if kernel.dim() == 2 else kernel
    bias = bias if bias is None or bias.dim() == 1 else bias.reshape(-1)
    if groups == 1 and (residual is None or _fits(residual, plan, kernel)):
        added = None if residual is None else residual.F
        return input.with_cells(plan.target, plan.convolve(features, kernel, bias, residual=added, relu=relu))
    rows = plan.convolve(features, kernel, bias) if groups == 1 else _grouped(plan, features, kernel, bias, groups)
    out = input.with_cells(plan.target, rows)
    if residual is not None:
        out = out + residual
    return out.with_features(kernels.relu(out.F)) if relu else out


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
        kernel_size: PerAxis | None = None,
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
            self, kernel_generator, kernel_size, stride, dilation, dimension, is_transpose, expand_coordinates
        )
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.groups = groups
        self.kernel_generator = shape
        self.dimension = shape.dimension
        self.is_transpose = is_transpose
        self.convolution_mode = convolution_mode
        self.use_mm = shape.kernel_volume == 1 and max(shape.kernel_stride) == 1
        volume = () if self.use_mm else (shape.geometry.volume,)
        self.kernel = nn.Parameter(torch.empty(*volume, in_channels // groups, out_channels))
        self.bias = nn.Parameter(torch.empty(1, out_channels)) if bias else None
        self._initialise()

    def _initialise(self) -> None:
        self.reset_parameters()

    def reset_parameters(self, is_transpose: bool | None = None) -> None:
        """Draw the parameters uniformly, within one over the square root of the fan: out if transposed, else in."""
        by_output = self.is_transpose if is_transpose is None else is_transpose
        channels = self.out_channels if by_output else self.in_channels
        _draw(self.kernel, self.bias, channels // self.groups * self.kernel_generator.kernel_volume)

    def forward(self, input: SparseTensor, coordinates: Target = None) -> SparseTensor:
        """Convolve, onto `coordinates` if they are given: a sparse tensor, its cells or key, or `(M, 1 + D)` rows."""
        return convolution(
            input,
            member(self, "kernel"),
            self.kernel_generator,
            member(self, "bias"),
            coordinates,
            transposed=self.is_transpose,
            groups=self.groups,
        )

    def foldable_weights(self) -> tuple[Tensor, Tensor | None]:
        """The kernel and the flat bias, for `fuse`."""
        bias = member(self, "bias")
        return member(self, "kernel"), None if bias is None else bias.reshape(-1)

    def forward_folded(
        self, input: SparseTensor, kernel: Tensor, bias: Tensor | None, relu: bool, residual: SparseTensor | None = None
    ) -> SparseTensor:
        """`forward` with other weights, then a residual sum and a ReLU, for `fuse`."""
        shape = self.kernel_generator
        return convolution(
            input, kernel, shape, bias, transposed=self.is_transpose, groups=self.groups, residual=residual, relu=relu
        )

    def extra_repr(self) -> str:
        grouping = f", groups={self.groups}" if self.groups > 1 else ""
        return f"in={self.in_channels}, out={self.out_channels}, {describe(self.kernel_generator)}{grouping}"


class _OneWay(ConvolutionBase):
    _IS_TRANSPOSE = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis | None = None,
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
        super().__init__(*common, self._IS_TRANSPOSE, expand_coordinates, convolution_mode, dimension, groups=groups)


class Convolution(_OneWay):
    """``out(u) = sum(x(u + offset[k] * dilation * input_stride) @ kernel[k] for k in range(K)) + bias``.

    `kernel` is `(K, in / groups, out)`, less its first axis at size 1 and stride 1; `bias` is `(1, out)`. At stride 1
    this is a submanifold convolution: the output is on the input's cells. With a stride it is on those, strided; with
    `expand_coordinates`, on every cell that reads an input. `dimension`, the number of spatial axes, is required.

    >>> x = SparseTensor(torch.ones(2, 3), torch.tensor([[0, 4, 1], [0, -2, 7]]))
    >>> Convolution(3, 8, kernel_size=2, stride=2, dimension=2)(x).C.tolist()
    [[0, -2, 6], [0, 4, 0]]
    """


class ConvolutionTranspose(_OneWay):
    """The adjoint of `Convolution`, with offsets scaled by the output's stride.

    It returns to the set that its input was strided from; failing that, to the manager's first set of that stride;
    failing that, or with `expand_coordinates`, to every cell that it reaches.
    """

    _IS_TRANSPOSE = True


class GenerativeConvolutionTranspose(ConvolutionBase):
    """A transposed convolution that writes to every cell that it reaches."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis | None = None,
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
        super().__init__(*common, True, True, convolution_mode, dimension, groups=groups)


def channelwise_convolution(
    input: SparseTensor, kernel: Tensor, shape: KernelGenerator, bias: Tensor | None = None, coordinates: Target = None
) -> SparseTensor:
    """`ChannelwiseConvolution` with a `(K, C)` kernel."""
    plan = plan_for(input, shape, coordinates, False)
    if input.F.shape[1] != kernel.shape[-1]:
        raise ValueError(f"the features have {input.F.shape[1]} channels, but the kernel takes {kernel.shape[-1]}")
    out = plan.reduce(as_float(input.F, kernel.dtype), "sum", kernel)
    return input.with_cells(plan.target, out if bias is None else out + bias)


class ChannelwiseConvolution(SparseModule):
    """``out(u) = sum(x(u + offset[k] * dilation * input_stride) * kernel[k] for k in range(K)) + bias``.

    Each channel has a filter of its own: `kernel` is `(K, C)` and `bias` is `(1, C)`.
    """

    def __init__(
        self,
        in_channels: int,
        kernel_size: PerAxis | None = None,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        dimension: int | None = None,
    ) -> None:
        super().__init__()
        if in_channels < 1:
            raise ValueError(f"in_channels must be positive, not {in_channels}")
        shape = layer_shape(self, kernel_generator, kernel_size, stride, dilation, dimension)
        self.in_channels = self.out_channels = in_channels
        self.kernel_generator = shape
        self.dimension = shape.dimension
        self.kernel_shape = shape.geometry.volume, in_channels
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
