"""Sparse tensors, layers and models for PyTorch."""

from . import models
from ._batch_norm import BatchNorm
from ._blocks import BasicBlock, Bottleneck
from ._convolution import Convolution, ConvolutionTranspose, GenerativeConvolutionTranspose
from ._kernel_generator import KernelGenerator, RegionType
from ._keys import CoordinateMapKey
from ._manager import CoordinateManager
from ._pointwise import Linear, Nonlinearity
from ._relu import ReLU
from ._sparse_tensor import SparseTensor, cat

__all__ = [
    "BasicBlock",
    "BatchNorm",
    "Bottleneck",
    "Convolution",
    "ConvolutionTranspose",
    "CoordinateManager",
    "CoordinateMapKey",
    "GenerativeConvolutionTranspose",
    "KernelGenerator",
    "Linear",
    "Nonlinearity",
    "ReLU",
    "RegionType",
    "SparseTensor",
    "cat",
    "models",
]
