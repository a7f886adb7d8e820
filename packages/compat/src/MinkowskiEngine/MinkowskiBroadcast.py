"""Broadcasting."""

from hypervox import nn
from MinkowskiEngineBackend._C import BroadcastMode

from ._functions import MinkowskiBroadcastFunction

__all__ = [
    "BroadcastMode",
    "MinkowskiBroadcast",
    "MinkowskiBroadcastAddition",
    "MinkowskiBroadcastConcatenation",
    "MinkowskiBroadcastFunction",
    "MinkowskiBroadcastMultiplication",
]

MinkowskiBroadcast = nn.Broadcast
MinkowskiBroadcastAddition = nn.BroadcastAddition
MinkowskiBroadcastConcatenation = nn.BroadcastConcatenation
MinkowskiBroadcastMultiplication = nn.BroadcastMultiplication
