"""Squeeze-excitation blocks."""

from hypervox import nn
from MinkowskiEngineBackend._counterparts import Counterpart

from ..MinkowskiBroadcast import MinkowskiBroadcastMultiplication
from ..MinkowskiNonlinearity import MinkowskiReLU, MinkowskiSigmoid
from ..MinkowskiOps import MinkowskiLinear
from ..MinkowskiPooling import MinkowskiGlobalPooling
from .resnet_block import OfMinkowskiLayers

__all__ = ["SEBasicBlock", "SEBottleneck", "SELayer"]


class SELayer(nn.SELayer, Counterpart):
    LINEAR = MinkowskiLinear
    RELU = MinkowskiReLU
    SIGMOID = MinkowskiSigmoid
    POOLING = MinkowskiGlobalPooling
    BROADCAST = MinkowskiBroadcastMultiplication


class SEBasicBlock(OfMinkowskiLayers, nn.SEBasicBlock, Counterpart):
    SE_LAYER = SELayer


class SEBottleneck(OfMinkowskiLayers, nn.SEBottleneck, Counterpart):
    SE_LAYER = SELayer
