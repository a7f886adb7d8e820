"""Sparse operators for PyTorch: C++ on CPU, Triton on CUDA."""

from hypervox.coords import empty_cache

from . import _former_modules  # noqa: F401
from ._backends import backend_for, use_backend
from ._registry import needs_gradient
from ._values import CellSet, KernelMap
from .cpu.instructions import instruction_set, instruction_sets, use_instruction_set
from .ops.add import add
from .ops.batch_norm import batch_norm
from .ops.concatenate import concatenate
from .ops.convolution import convolution
from .ops.gather_reduce import gather_reduce
from .ops.generate import generate
from .ops.kernel_map import kernel_map
from .ops.neighbour_table import lookup, neighbour_table
from .ops.relu import relu
from .ops.scatter_sum import scatter_sum
from .ops.segments import segments
from .ops.sort_order import cell_set
from .ops.stride import stride
from .ops.unique import unique

__all__ = [
    "CellSet",
    "KernelMap",
    "add",
    "backend_for",
    "batch_norm",
    "cell_set",
    "concatenate",
    "convolution",
    "empty_cache",
    "gather_reduce",
    "generate",
    "instruction_set",
    "instruction_sets",
    "kernel_map",
    "lookup",
    "needs_gradient",
    "neighbour_table",
    "relu",
    "scatter_sum",
    "segments",
    "stride",
    "unique",
    "use_backend",
    "use_instruction_set",
]
