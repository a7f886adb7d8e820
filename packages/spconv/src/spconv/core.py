"""The names of spconv's algorithms."""

from enum import Enum

__all__ = ["ConvAlgo"]


class ConvAlgo(Enum):
    """Layers accept and keep any of these. It chooses nothing."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2
