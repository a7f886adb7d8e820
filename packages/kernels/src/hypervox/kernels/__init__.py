"""Sparse operators for PyTorch: C++ on CPU, Triton on CUDA."""

from hypervox.coords import empty_cache

from . import internals
from ._backends import backend_for, use_backend
from ._changes import stamp_of
from ._registry import needs_gradient
from ._values import CellSet, KernelMap, Weights
from .cpu.instructions import instruction_set, instruction_sets, narrow_instructions, use_instruction_set
from .cpu.packing import keep_packed
from .cpu.rows import add, concatenate, relu
from .int8.deferred import defer_int8
from .int8.weights import Int8Weights
from .ops.attention import attention
from .ops.batch_norm import batch_norm
from .ops.convolution import convolution
from .ops.curve_order import curve_order
from .ops.gather_reduce import gather_reduce, segments
from .ops.groups import group_reduce, group_softmax
from .ops.maps import kernel_map, lookup, neighbour_table
from .ops.near_points import near_points
from .ops.sets import cell_set, generate, stride, unique
from .ops.weighted_sums import scatter_sum

__all__ = [
    "CellSet",
    "Int8Weights",
    "KernelMap",
    "Weights",
    "add",
    "attention",
    "backend_for",
    "batch_norm",
    "cell_set",
    "concatenate",
    "convolution",
    "curve_order",
    "defer_int8",
    "empty_cache",
    "gather_reduce",
    "generate",
    "group_reduce",
    "group_softmax",
    "instruction_set",
    "instruction_sets",
    "internals",
    "keep_packed",
    "kernel_map",
    "lookup",
    "narrow_instructions",
    "near_points",
    "needs_gradient",
    "neighbour_table",
    "relu",
    "scatter_sum",
    "segments",
    "stamp_of",
    "stride",
    "unique",
    "use_backend",
    "use_instruction_set",
]
