"""Residual blocks."""

from hypervox import nn
from MinkowskiEngineBackend._counterparts import Counterpart

from ..MinkowskiConvolution import MinkowskiConvolution
from ..MinkowskiNonlinearity import MinkowskiReLU
from ..MinkowskiNormalization import MinkowskiBatchNorm

__all__ = ["BasicBlock", "Bottleneck"]


class OfMinkowskiLayers:
    """Programs initialise and freeze a block's layers by their classes' names."""

    CONVOLUTION: type[nn.Convolution] = MinkowskiConvolution
    NORM: type[nn.BatchNorm] = MinkowskiBatchNorm
    RELU: type[nn.ReLU] = MinkowskiReLU


class BasicBlock(OfMinkowskiLayers, nn.BasicBlock, Counterpart): ...


class Bottleneck(OfMinkowskiLayers, nn.Bottleneck, Counterpart): ...
