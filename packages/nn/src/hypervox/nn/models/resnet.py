"""Residual classifiers, with the parameter names of MinkowskiEngine's example ResNets."""

from torch import nn

from ..layers.blocks import BasicBlock, Bottleneck
from ..layers.convolution import Convolution
from ..layers.nonlinearities import GELU, Dropout
from ..layers.normalization import InstanceNorm
from ..layers.pointwise import Linear
from ..layers.pooling import GlobalMaxPooling, MaxPooling
from ..layers.relu import ReLU
from ..tensors.sparse import SparseTensor
from .stages import Block, initialise, residual_stage

_STAGES = ("layer1", "layer2", "layer3", "layer4")


class ResNetBase(nn.Module):
    """A classifier of four residual stages, which gives one row of `out_channels` scores for each sample.

    A subclass sets `BLOCK`, the blocks per stage in `LAYERS`, the stages' widths in `PLANES` and the stem's width in
    `INIT_DIM`. `D` is the dimension.

    The last norm is over each sample's cells at tensor stride 192, so a sample needs several of them: one that lies in
    a single such cell gets the same scores whatever it holds. Centre small samples on the origin, where `2**D` meet.

    >>> import torch
    >>> x = SparseTensor(torch.randn(4, 3), torch.tensor([[0, -9], [0, 5], [1, -2], [1, 300]]))
    >>> tuple(ResNet14(3, 10, D=1)(x).shape)
    (2, 10)
    """

    BLOCK: Block = BasicBlock
    LAYERS: tuple[int, ...] = (2, 2, 2, 2)
    PLANES: tuple[int, ...] = (64, 128, 256, 512)
    INIT_DIM = 64

    def __init__(self, in_channels: int, out_channels: int, D: int = 3) -> None:
        super().__init__()
        self.D = D
        width = self.INIT_DIM
        self.conv1 = nn.Sequential(
            Convolution(in_channels, width, 3, 2, dimension=D),
            InstanceNorm(width),
            ReLU(inplace=True),
            MaxPooling(2, 2, dimension=D),
        )
        for name, planes, count in zip(_STAGES, self.PLANES, self.LAYERS, strict=True):
            self.add_module(name, residual_stage(self.BLOCK, width, planes, count, D, stride=2))
            width = planes * self.BLOCK.expansion
        self.conv5 = nn.Sequential(Dropout(), Convolution(width, width, 3, 3, dimension=D), InstanceNorm(width), GELU())
        self.glob_pool = GlobalMaxPooling()
        self.final = Linear(width, out_channels)
        initialise(self)

    def forward(self, x: SparseTensor) -> SparseTensor:
        x = self.conv1(x)
        for name in _STAGES:
            x = getattr(self, name)(x)
        return self.final(self.glob_pool(self.conv5(x)))


class ResNet14(ResNetBase):
    """A ResNet of 4 basic blocks."""

    LAYERS = (1, 1, 1, 1)


class ResNet18(ResNetBase):
    """A ResNet of 8 basic blocks."""

    LAYERS = (2, 2, 2, 2)


class ResNet34(ResNetBase):
    """A ResNet of 16 basic blocks."""

    LAYERS = (3, 4, 6, 3)


class ResNet50(ResNetBase):
    """A ResNet of 16 bottleneck blocks."""

    BLOCK = Bottleneck
    LAYERS = (3, 4, 6, 3)


class ResNet101(ResNetBase):
    """A ResNet of 33 bottleneck blocks."""

    BLOCK = Bottleneck
    LAYERS = (3, 4, 23, 3)
