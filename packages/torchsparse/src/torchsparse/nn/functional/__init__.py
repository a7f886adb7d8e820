"""The layers as functions, and the functions that link points and voxels."""

import sys

from . import conv, conv_config
from .activation import leaky_relu, relu, silu
from .conv import build_kernel_map, conv3d
from .conv_config import (
    ConvMode,
    Dataflow,
    get_conv_mode,
    get_downsample_mode,
    get_kmap_mode,
    set_conv_mode,
    set_downsample_mode,
    set_kmap_mode,
)
from .count import spcount
from .crop import spcrop
from .devoxelize import calc_ti_weights, spdevoxelize
from .downsample import spdownsample
from .hash import sphash
from .pooling import global_avg_pool, global_max_pool
from .query import sphashquery
from .voxelize import spvoxelize

__all__ = [
    "ConvMode",
    "Dataflow",
    "build_kernel_map",
    "calc_ti_weights",
    "conv3d",
    "conv_config",
    "get_conv_mode",
    "get_downsample_mode",
    "get_kmap_mode",
    "global_avg_pool",
    "global_max_pool",
    "leaky_relu",
    "relu",
    "set_conv_mode",
    "set_downsample_mode",
    "set_kmap_mode",
    "silu",
    "spcount",
    "spcrop",
    "spdevoxelize",
    "spdownsample",
    "sphash",
    "sphashquery",
    "spvoxelize",
]

# In 2.1 `conv` is a package. Programs import from its modules, and pickled configurations name them.
for _name, _module in {"conv": conv, "conv_config": conv_config, "conv_mode": conv_config, "kmap": conv}.items():
    sys.modules[f"{conv.__name__}.{_name}"] = vars(conv).setdefault(_name, _module)
