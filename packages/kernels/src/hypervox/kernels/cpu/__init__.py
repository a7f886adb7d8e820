"""The C++ back end."""

from .convolution import convolution, weight_gradient
from .maps import fake_kernel_map, kernel_map, neighbour_table
from .sets import generate, sort_order, stride, unique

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
