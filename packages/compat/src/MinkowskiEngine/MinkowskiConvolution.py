"""Convolutions."""

from hypervox import nn
from MinkowskiEngineBackend._C import ConvolutionMode, CoordinateMapKey  # noqa: F401
from MinkowskiEngineBackend._counterparts import Counterpart

from ._functions import MinkowskiConvolutionFunction, MinkowskiConvolutionTransposeFunction
from .MinkowskiCoordinateManager import CoordinateManager  # noqa: F401
from .MinkowskiKernelGenerator import KernelGenerator  # noqa: F401
from .MinkowskiSparseTensor import SparseTensor  # noqa: F401


class MinkowskiConvolutionBase(nn.ConvolutionBase, Counterpart):
    def _initialise(self) -> None:
        self.conv = MinkowskiConvolutionTransposeFunction if self.is_transpose else MinkowskiConvolutionFunction
        nn.ConvolutionBase.reset_parameters(self)  # A direct subclass calls its own once it has set its attributes.


class MinkowskiConvolution(
    nn.Convolution, Counterpart, renamed={"has_bias": "bias"}, conv=MinkowskiConvolutionFunction
): ...


class MinkowskiConvolutionTranspose(
    nn.ConvolutionTranspose,
    Counterpart,
    renamed={"has_bias": "bias", "generate_new_coords": "expand_coordinates"},
    conv=MinkowskiConvolutionTransposeFunction,
):
    def _initialise(self) -> None:
        self.reset_parameters(True)  # An override learns only by this that the layer is transposed.


class MinkowskiGenerativeConvolutionTranspose(
    nn.GenerativeConvolutionTranspose, Counterpart, conv=MinkowskiConvolutionTransposeFunction
):
    def _initialise(self) -> None:
        self.reset_parameters(True)
