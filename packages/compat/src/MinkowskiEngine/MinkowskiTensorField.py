"""The tensor field."""

from hypervox import nn
from MinkowskiEngineBackend._counterparts import Counterpart

from ._tensors import Habits
from .MinkowskiCoordinateManager import CoordinateManager
from .MinkowskiSparseTensor import SparseTensor, SparseTensorQuantizationMode  # noqa: F401


class TensorField(Habits, nn.TensorField, Counterpart):
    """`hypervox.nn.TensorField`, whose `float`, `double` and `detach` work in place."""


CoordinateManager.field_type = TensorField
