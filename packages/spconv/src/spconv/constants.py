"""Settings that programs read or assign. Only `SAVED_WEIGHT_LAYOUT` has an effect."""

import os

__all__ = ["SAVED_WEIGHT_LAYOUT", "SPCONV_ALLOW_TF32", "SPCONV_USE_DIRECT_TABLE"]

SAVED_WEIGHT_LAYOUT = os.getenv("SPCONV_SAVED_WEIGHT_LAYOUT", "")
"""The layout of old checkpoints, where shapes cannot tell: "RSCK" for 1.x and mmcv, or "RSKC" for 2.0 and 2.1."""

SPCONV_ALLOW_TF32 = False
SPCONV_USE_DIRECT_TABLE = True
ALL_WEIGHT_IS_KRSC = True
FILTER_HWIO = False
SPCONV_DO_SORT = True
SPCONV_FX_TRACE_MODE = False
