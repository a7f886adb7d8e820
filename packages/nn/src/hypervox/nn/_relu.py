"""ReLU, the one nonlinearity with a kernel of its own."""

from torch import nn

from ._pointwise import Nonlinearity


class ReLU(Nonlinearity):
    """`torch.nn.ReLU` on the features."""

    MODULE = nn.ReLU
