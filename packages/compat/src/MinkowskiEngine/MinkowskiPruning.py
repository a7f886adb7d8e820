"""Pruning."""

from hypervox import nn

from ._functions import MinkowskiPruningFunction

__all__ = ["MinkowskiPruning", "MinkowskiPruningFunction"]

MinkowskiPruning = nn.Pruning
