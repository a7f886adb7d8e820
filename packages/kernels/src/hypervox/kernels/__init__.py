"""Sparse operators for PyTorch: C++ on CPU, Triton on CUDA."""

from ._backends import backend_for, use_backend
from ._convolution import convolution
from ._maps import KernelMap, kernel_map, lookup, neighbour_table
from ._rows import add, concatenate
from ._sets import CellSet, cell_set, generate, stride, unique

__all__ = [
    "CellSet",
    "KernelMap",
    "add",
    "backend_for",
    "cell_set",
    "concatenate",
    "convolution",
    "generate",
    "kernel_map",
    "lookup",
    "neighbour_table",
    "stride",
    "unique",
    "use_backend",
]
