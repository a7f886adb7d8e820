"""Convolutions."""

from hypervox import nn
from hypervox.nn import CoordinateManager, CoordinateMapKey, KernelGenerator, SparseTensor
from MinkowskiEngineBackend._C import ConvolutionMode

from ._functions import MinkowskiConvolutionFunction, MinkowskiConvolutionTransposeFunction

__all__ = [
    "ConvolutionMode",
    "CoordinateManager",
    "CoordinateMapKey",
    "KernelGenerator",
    "MinkowskiConvolution",
    "MinkowskiConvolutionBase",
    "MinkowskiConvolutionFunction",
    "MinkowskiConvolutionTranspose",
    "MinkowskiConvolutionTransposeFunction",
    "MinkowskiGenerativeConvolutionTranspose",
    "SparseTensor",
]

MinkowskiConvolution = nn.Convolution
MinkowskiConvolutionBase = nn.ConvolutionBase
MinkowskiConvolutionTranspose = nn.ConvolutionTranspose
MinkowskiGenerativeConvolutionTranspose = nn.GenerativeConvolutionTranspose
