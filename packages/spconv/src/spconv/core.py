"""The names of spconv's algorithms."""

from enum import Enum

__all__ = ["AlgoHint", "ConvAlgo"]

AlgoHint = Enum("AlgoHint", {"NoHint": 0, "Fowrard": 1, "BackwardInput": 2, "BackwardWeight": 4})
AlgoHint.__doc__ = "The pass that spconv tunes a kernel for, in its own spelling. It chooses nothing."


class ConvAlgo(Enum):
    """Layers accept and keep any of these. It chooses nothing."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2
