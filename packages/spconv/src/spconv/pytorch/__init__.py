"""spconv's layers and sparse tensor."""

# ruff: noqa: F401, F403 (the package is the sum of its modules' `__all__`)
from . import constants, functional, hash, spatial, utils
from .conv import *
from .core import *
from .identity import *
from .modules import *
from .ops import *
from .pool import *
from .tables import *
