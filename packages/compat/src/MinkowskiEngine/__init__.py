"""MinkowskiEngine's API on hypervox."""

from hypervox.nn import BatchNorm as MinkowskiBatchNorm
from hypervox.nn import Convolution as MinkowskiConvolution
from hypervox.nn import ConvolutionTranspose as MinkowskiConvolutionTranspose
from hypervox.nn import GenerativeConvolutionTranspose as MinkowskiGenerativeConvolutionTranspose
from hypervox.nn import ReLU as MinkowskiReLU
from hypervox.nn import SparseTensor, cat

__version__ = "0.5.4"
__all__ = [
    "MinkowskiBatchNorm",
    "MinkowskiConvolution",
    "MinkowskiConvolutionTranspose",
    "MinkowskiGenerativeConvolutionTranspose",
    "MinkowskiReLU",
    "SparseTensor",
    "cat",
]
