"""Interpolation."""

from hypervox import nn

from ._functions import MinkowskiInterpolationFunction

__all__ = ["MinkowskiInterpolation", "MinkowskiInterpolationFunction"]

MinkowskiInterpolation = nn.Interpolation
