"""Every operator in plain torch: the oracle for the fast back ends, and the stand-in where there is none.

The registered operators call a back end below autograd, with tensors that hold data. Only the back end knows the layout
of its kernel maps and packed weights. `batch_norm` is no registered operator, and brings its own derivative.
"""

# ruff: noqa: F401 (every back end has these names)
from .attention import attention, attention_gradients
from .batch_norm import batch_norm
from .convolution import convolution, weight_gradient
from .curves import curve_order
from .gather import gather_max, gather_products, gather_sum, reverse_links
from .int8 import int8_convolution, pack_int8, recode
from .maps import count_pairs, fake_kernel_map, kernel_map, neighbour_table
from .sets import generate, sort_order, stride, unique
