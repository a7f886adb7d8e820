"""The C++ back end."""

# ruff: noqa: F401 (every back end has these names)
from .attention import attention, attention_gradients
from .batch_norm import batch_norm
from .convolution import convolution, weight_gradient
from .gather import gather_max, gather_products, gather_sum, reverse_links
from .int8 import int8_convolution, pack_int8, recode
from .maps import count_pairs, fake_kernel_map, kernel_map, neighbour_table
from .sets import curve_order, generate, sort_order, stride, unique
