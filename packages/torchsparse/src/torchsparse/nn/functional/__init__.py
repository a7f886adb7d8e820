"""The layers as functions, and the functions that link points and voxels."""

# ruff: noqa: F403 (the package is the sum of its modules' `__all__`)
import sys as _sys

from . import conv, conv_config
from .activation import *
from .conv import *
from .conv_config import *
from .count import *
from .crop import *
from .devoxelize import *
from .downsample import *
from .hash import *
from .pooling import *
from .query import *
from .voxelize import *

# In 2.1 `conv` is a package. Programs import from its modules, and pickled configurations name them.
_MODULES = {"conv": conv, "kmap": conv, "conv_config": conv_config, "conv_mode": conv_config, "utils": conv_config}
for _name, _module in _MODULES.items():
    _sys.modules[f"{conv.__name__}.{_name}"] = vars(conv).setdefault(_name, _module)
