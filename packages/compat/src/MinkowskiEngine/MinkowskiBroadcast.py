"""Broadcasting."""

from hypervox import nn
from MinkowskiEngineBackend._C import BroadcastMode
from MinkowskiEngineBackend._counterparts import Counterpart

from ._functions import MinkowskiBroadcastFunction


class MinkowskiBroadcast(nn.Broadcast, Counterpart): ...


class MinkowskiBroadcastAddition(
    nn.BroadcastAddition,
    Counterpart,
    broadcast=MinkowskiBroadcastFunction,
    operation_type=BroadcastMode.ELEMENTWISE_ADDITON,
): ...


class MinkowskiBroadcastConcatenation(nn.BroadcastConcatenation, Counterpart): ...


class MinkowskiBroadcastMultiplication(
    nn.BroadcastMultiplication,
    Counterpart,
    broadcast=MinkowskiBroadcastFunction,
    operation_type=BroadcastMode.ELEMENTWISE_MULTIPLICATION,
): ...
