"""What the residual networks share."""

import math

from torch import nn

from ..layers.batch_norm import BatchNorm
from ..layers.blocks import BasicBlock, Bottleneck
from ..layers.convolution import Convolution

Block = type[BasicBlock] | type[Bottleneck]


def residual_stage(
    block: Block, inplanes: int, planes: int, count: int, dimension: int, stride: int = 1
) -> nn.Sequential:
    width = planes * block.expansion
    shortcut = None
    if stride != 1 or inplanes != width:
        shortcut = nn.Sequential(Convolution(inplanes, width, 1, stride, dimension=dimension), BatchNorm(width))
    first = block(inplanes, planes, stride=stride, downsample=shortcut, dimension=dimension)
    return nn.Sequential(first, *(block(width, planes, dimension=dimension) for _ in range(count - 1)))


def initialise(model: nn.Module) -> None:
    """He initialisation by fan-out, for the convolutions that are not transposed."""
    for layer in model.modules():
        if isinstance(layer, Convolution):
            fan_out = layer.out_channels * layer.kernel_generator.kernel_volume
            nn.init.normal_(layer.kernel, std=math.sqrt(2 / fan_out))
