"""Interpolation."""

from hypervox import nn
from MinkowskiEngineBackend._counterparts import Counterpart

from ._functions import MinkowskiInterpolationFunction


class MinkowskiInterpolation(nn.Interpolation, Counterpart, interp=MinkowskiInterpolationFunction): ...
