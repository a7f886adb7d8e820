"""Union."""

from hypervox import nn
from MinkowskiEngineBackend._counterparts import Counterpart

from ._functions import MinkowskiUnionFunction


class MinkowskiUnion(nn.Union, Counterpart, union=MinkowskiUnionFunction): ...
