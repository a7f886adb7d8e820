"""Residual and squeeze-excitation blocks."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from hypervox.kernels.internals import member

from ..tensors.sparse import SparseTensor
from .batch_norm import BatchNorm, run_batch_norm
from .broadcast import BroadcastMultiplication
from .convolution import Convolution, ConvolutionBase
from .folding import folded_step
from .nonlinearities import Sigmoid
from .pointwise import Linear
from .pooling import GlobalPooling
from .relu import ReLU
from .stock import norm_before_relu


def run_unit(unit: Sequence[nn.Module], x: SparseTensor, shortcut: SparseTensor | None = None) -> SparseTensor:
    """``relu(norm(conv(x)) + shortcut)`` for a `unit` of those three layers, in as few passes as they allow."""
    conv, norm, relu = unit
    step = folded_step(unit)
    if step is not None and step.length == len(unit) and isinstance(conv, ConvolutionBase):
        return step(x, shortcut)
    x = conv(x)
    joined = norm_before_relu(norm, relu)
    if joined is not None and x.F.is_floating_point() and (shortcut is None or shortcut.cells is x.cells):
        return x.with_features(run_batch_norm(joined, x.F, None if shortcut is None else shortcut.F, relu=True))
    return relu(norm(x) if shortcut is None else norm(x) + shortcut)


class _ResidualBlock(nn.Module):
    """Units of a convolution, a norm and a ReLU. The shortcut is added before the last ReLU."""

    CONVOLUTION: type[Convolution] = Convolution
    NORM: type[BatchNorm] = BatchNorm
    RELU: type[ReLU] = ReLU

    _UNITS: tuple[tuple[str, str, str], ...]
    downsample: nn.Module | None

    def _units(self) -> list[list[Any]]:
        return [[member(self, name) for name in names] for names in self._UNITS]

    def _shortcut(self, x: SparseTensor) -> SparseTensor:
        downsample = member(self, "downsample")
        return x if downsample is None else downsample(x)

    def _run(self, x: SparseTensor, gate: nn.Module | None = None) -> SparseTensor:
        *inner, last = self._units()
        out = x
        for unit in inner:
            out = run_unit(unit, out)
        if gate is None:
            return run_unit(last, out, self._shortcut(x))
        conv, norm, relu = last
        return relu(gate(norm(conv(out))) + self._shortcut(x))

    def foldable_layers(self) -> list[nn.Module]:
        """The layers of the main branch in the order in which they run, for `fuse`."""
        return [layer for unit in self._units() for layer in unit]

    def forward(self, x: SparseTensor) -> SparseTensor:
        return self._run(x)


class BasicBlock(_ResidualBlock):
    """Two 3-wide convolutions and a shortcut, which passes through `downsample` if that is given.

    A subclass can build it of other layers, by setting the classes `CONVOLUTION`, `NORM` and `RELU`.
    """

    expansion = 1
    _UNITS = (("conv1", "norm1", "relu"), ("conv2", "norm2", "relu"))

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        bn_momentum: float = 0.1,
        dimension: int | None = None,
    ) -> None:
        super().__init__()
        self.conv1 = self.CONVOLUTION(inplanes, planes, 3, stride, dilation, dimension=dimension)
        self.norm1 = self.NORM(planes, momentum=bn_momentum)
        self.conv2 = self.CONVOLUTION(planes, planes, 3, 1, dilation, dimension=dimension)
        self.norm2 = self.NORM(planes, momentum=bn_momentum)
        self.relu = self.RELU(inplace=True)
        self.downsample = downsample


class Bottleneck(_ResidualBlock):
    """Convolutions of size 1, 3 and 1, from `inplanes` to `4 * planes` channels, and a shortcut.

    A subclass can build it of other layers, by setting the classes `CONVOLUTION`, `NORM` and `RELU`.
    """

    expansion = 4
    _UNITS = (("conv1", "norm1", "relu"), ("conv2", "norm2", "relu"), ("conv3", "norm3", "relu"))

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        bn_momentum: float = 0.1,
        dimension: int | None = None,
    ) -> None:
        super().__init__()
        self.conv1 = self.CONVOLUTION(inplanes, planes, 1, dimension=dimension)
        self.norm1 = self.NORM(planes, momentum=bn_momentum)
        self.conv2 = self.CONVOLUTION(planes, planes, 3, stride, dilation, dimension=dimension)
        self.norm2 = self.NORM(planes, momentum=bn_momentum)
        self.conv3 = self.CONVOLUTION(planes, planes * self.expansion, 1, dimension=dimension)
        self.norm3 = self.NORM(planes * self.expansion, momentum=bn_momentum)
        self.relu = self.RELU(inplace=True)
        self.downsample = downsample


class SELayer(nn.Module):
    """Scales each sample's channels by gates computed from their means, through `channel // reduction` units.

    A subclass can build it of other layers, by setting the classes below. `D` changes nothing.
    """

    LINEAR: type[Linear] = Linear
    RELU: type[ReLU] = ReLU
    SIGMOID: type[Sigmoid] = Sigmoid
    POOLING: type[GlobalPooling] = GlobalPooling
    BROADCAST: type[BroadcastMultiplication] = BroadcastMultiplication

    def __init__(self, channel: int, reduction: int = 16, D: int | None = None) -> None:
        super().__init__()
        hidden = max(channel // reduction, 1)
        self.fc = nn.Sequential(
            self.LINEAR(channel, hidden), self.RELU(inplace=True), self.LINEAR(hidden, channel), self.SIGMOID()
        )
        self.pooling = self.POOLING()
        self.broadcast_mul = self.BROADCAST()

    def forward(self, x: SparseTensor) -> SparseTensor:
        return self.broadcast_mul(x, self.fc(self.pooling(x)))


class SEBasicBlock(BasicBlock):
    """A `BasicBlock` with an `SELayer` before the shortcut joins. `dimension` is another name for `D`."""

    SE_LAYER: type[SELayer] = SELayer

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        reduction: int = 16,
        D: int | None = None,
        *,
        dimension: int | None = None,
    ) -> None:
        super().__init__(inplanes, planes, stride, dilation, downsample, dimension=dimension or D)
        self.se = self.SE_LAYER(planes, reduction)

    def forward(self, x: SparseTensor) -> SparseTensor:
        return self._run(x, self.se)


class SEBottleneck(Bottleneck):
    """A `Bottleneck` with an `SELayer` before the shortcut joins. `dimension` is another name for `D`."""

    SE_LAYER: type[SELayer] = SELayer

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        D: int = 3,
        reduction: int = 16,
        *,
        dimension: int | None = None,
    ) -> None:
        super().__init__(inplanes, planes, stride, dilation, downsample, dimension=dimension or D)
        self.se = self.SE_LAYER(planes * self.expansion, reduction)

    def forward(self, x: SparseTensor) -> SparseTensor:
        return self._run(x, self.se)
