"""spconv 2.3.8 on hypervox. The layers are in `spconv.pytorch`, and also here, where 1.x programs look for them."""

import sys
from types import ModuleType

from . import constants, core, pytorch, utils
from .core import ConvAlgo

__all__ = ["ConvAlgo", "constants", "core", "pytorch", "utils"]

__version__ = "2.3.8"  # Programs parse it, so it has no suffix.
SPCONV_VERSION_NUMBERS = [2, 3, 8]

for _name in pytorch.__all__:
    _value = globals().setdefault(_name, getattr(pytorch, _name))
    if isinstance(_value, ModuleType):
        sys.modules[f"{__name__}.{_name}"] = _value
