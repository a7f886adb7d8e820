"""The Triton back end. Importing it imports Triton, so only `load_backend` does."""

# ruff: noqa: F401 (every back end has these names)
from .attention import attention, attention_gradients
from .batch_norm import batch_norm
from .convolution import convolution
from .curves import curve_order
from .gather import gather_max, gather_sum
from .gather_products import gather_products
from .int8 import int8_convolution, pack_int8, recode
from .links import reverse_links
from .maps import count_pairs, fake_kernel_map, kernel_map, neighbour_table
from .sets import generate, sort_order, stride, unique
from .weight_gradient import weight_gradient
