"""The release of torchsparse that this stands for."""

from ._generation import VERSION

__version__ = VERSION
