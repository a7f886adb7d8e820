"""The layers."""

# ruff: noqa: F401, F403 (the package is the sum of its modules' `__all__`)
from . import functional, utils
from .modules import *
