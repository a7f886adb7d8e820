"""Sparse operators for PyTorch: C++ on CPU, Triton on CUDA."""

from ._backends import backend_for, use_backend
from ._batch_norm import batch_norm
from ._convolution import convolution
from ._gather import gather_reduce, scatter_sum, segments
from ._maps import KernelMap, kernel_map, lookup, neighbour_table
from ._rows import add, concatenate, relu
from ._sets import CellSet, cell_set, generate, stride, unique
from .cpu.instructions import instruction_set, instruction_sets, use_instruction_set

__all__ = [
    "CellSet",
    "KernelMap",
    "add",
    "backend_for",
    "batch_norm",
    "cell_set",
    "concatenate",
    "convolution",
    "gather_reduce",
    "generate",
    "instruction_set",
    "instruction_sets",
    "kernel_map",
    "lookup",
    "neighbour_table",
    "relu",
    "scatter_sum",
    "segments",
    "stride",
    "unique",
    "use_backend",
    "use_instruction_set",
]
