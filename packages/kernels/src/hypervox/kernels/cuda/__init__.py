"""The Triton back end. Importing it imports Triton, so only `load_backend` does."""

from .convolution import convolution
from .maps import fake_kernel_map, kernel_map, neighbour_table
from .sets import generate, sort_order, stride, unique
from .weight_gradient import weight_gradient

__all__ = [
    "convolution",
    "fake_kernel_map",
    "generate",
    "kernel_map",
    "neighbour_table",
    "sort_order",
    "stride",
    "unique",
    "weight_gradient",
]
