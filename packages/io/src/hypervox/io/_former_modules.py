"""The modules that pickles written by version 0.1 name."""

import sys

from .events import detection, window
from .hierarchies import hierarchy
from .points import cloud

for _name, _module in {"_cloud": cloud, "_detection": detection, "_events": window, "_hierarchy": hierarchy}.items():
    sys.modules[f"{__package__}.{_name}"] = _module
