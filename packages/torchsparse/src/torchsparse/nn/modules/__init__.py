"""The layers, in the modules that pickled models name."""

# ruff: noqa: F403 (the package is the sum of its modules' `__all__`)
from .activation import *
from .conv import *
from .crop import *
from .norm import *
from .pooling import *
