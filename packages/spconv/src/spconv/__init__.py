"""spconv 2.3.8 on hypervox. The layers are in `spconv.pytorch`, and also here, where 1.x programs look for them."""

import sys
from types import ModuleType

from . import constants, core, cppconstants, pytorch, utils
from .__version__ import __version__ as __version__
from .core import AlgoHint, ConvAlgo

__all__ = ["AlgoHint", "ConvAlgo", "constants", "core", "cppconstants", "pytorch", "utils"]

SPCONV_VERSION_NUMBERS = [2, 3, 8]

for _name, _value in vars(pytorch).items():
    if not _name.startswith("_") and _name not in globals():
        globals()[_name] = _value
        if isinstance(_value, ModuleType):
            sys.modules[f"{__name__}.{_name}"] = _value
