"""Union."""

from hypervox import nn

from ._functions import MinkowskiUnionFunction

__all__ = ["MinkowskiUnion", "MinkowskiUnionFunction"]

MinkowskiUnion = nn.Union
