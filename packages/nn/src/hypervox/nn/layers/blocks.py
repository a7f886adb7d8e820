"""Residual and squeeze-excitation blocks."""

from torch import nn

from ..tensors.sparse import SparseTensor
from .batch_norm import BatchNorm, normalise_and_rectify
from .broadcast import BroadcastMultiplication
from .convolution import Convolution
from .nonlinearities import Sigmoid
from .pointwise import Linear
from .pooling import GlobalPooling
from .relu import ReLU


def _shortcut(block: "BasicBlock | Bottleneck", x: SparseTensor) -> SparseTensor:
    return x if block.downsample is None else block.downsample(x)


class BasicBlock(nn.Module):
    """Two 3-wide convolutions and a shortcut, which passes through `downsample` if that is given."""

    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        bn_momentum: float = 0.1,
        dimension: int = -1,
    ) -> None:
        super().__init__()
        self.conv1 = Convolution(inplanes, planes, 3, stride, dilation, dimension=dimension)
        self.norm1 = BatchNorm(planes, momentum=bn_momentum)
        self.conv2 = Convolution(planes, planes, 3, 1, dilation, dimension=dimension)
        self.norm2 = BatchNorm(planes, momentum=bn_momentum)
        self.relu = ReLU(inplace=True)
        self.downsample = downsample

    def _branch(self, x: SparseTensor) -> SparseTensor:
        """All but the last norm."""
        return self.conv2(normalise_and_rectify(self.norm1, self.relu, self.conv1(x)))

    def forward(self, x: SparseTensor) -> SparseTensor:
        return normalise_and_rectify(self.norm2, self.relu, self._branch(x), _shortcut(self, x))


class Bottleneck(nn.Module):
    """Convolutions of size 1, 3 and 1, from `inplanes` to `4 * planes` channels, and a shortcut."""

    expansion = 4

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        bn_momentum: float = 0.1,
        dimension: int = -1,
    ) -> None:
        super().__init__()
        self.conv1 = Convolution(inplanes, planes, 1, dimension=dimension)
        self.norm1 = BatchNorm(planes, momentum=bn_momentum)
        self.conv2 = Convolution(planes, planes, 3, stride, dilation, dimension=dimension)
        self.norm2 = BatchNorm(planes, momentum=bn_momentum)
        self.conv3 = Convolution(planes, planes * self.expansion, 1, dimension=dimension)
        self.norm3 = BatchNorm(planes * self.expansion, momentum=bn_momentum)
        self.relu = ReLU(inplace=True)
        self.downsample = downsample

    def _branch(self, x: SparseTensor) -> SparseTensor:
        """All but the last norm."""
        narrow = normalise_and_rectify(self.norm1, self.relu, self.conv1(x))
        return self.conv3(normalise_and_rectify(self.norm2, self.relu, self.conv2(narrow)))

    def forward(self, x: SparseTensor) -> SparseTensor:
        return normalise_and_rectify(self.norm3, self.relu, self._branch(x), _shortcut(self, x))


class SELayer(nn.Module):
    """Scales each sample's channels by gates computed from their means, through `channel // reduction` units."""

    def __init__(self, channel: int, reduction: int = 16, D: int = -1) -> None:
        super().__init__()
        hidden = max(channel // reduction, 1)
        self.fc = nn.Sequential(Linear(channel, hidden), ReLU(inplace=True), Linear(hidden, channel), Sigmoid())
        self.pooling = GlobalPooling()
        self.broadcast_mul = BroadcastMultiplication()

    def forward(self, x: SparseTensor) -> SparseTensor:
        return self.broadcast_mul(x, self.fc(self.pooling(x)))


class SEBasicBlock(BasicBlock):
    """A `BasicBlock` with an `SELayer` before the shortcut joins. `dimension` is another name for `D`."""

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        reduction: int = 16,
        D: int = -1,
        *,
        dimension: int | None = None,
    ) -> None:
        super().__init__(inplanes, planes, stride, dilation, downsample, dimension=dimension or D)
        self.se = SELayer(planes, reduction)

    def forward(self, x: SparseTensor) -> SparseTensor:
        return self.relu(self.se(self.norm2(self._branch(x))) + _shortcut(self, x))


class SEBottleneck(Bottleneck):
    """A `Bottleneck` with an `SELayer` before the shortcut joins. `dimension` is another name for `D`."""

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
        self.se = SELayer(planes * self.expansion, reduction)

    def forward(self, x: SparseTensor) -> SparseTensor:
        return self.relu(self.se(self.norm3(self._branch(x))) + _shortcut(self, x))
