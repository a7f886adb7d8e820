"""Small helpers, quantization and collation."""

from .to_dense import to_dense
from .utils import make_divisible, make_ntuple, make_tensor

__all__ = ["collate", "make_divisible", "make_ntuple", "make_tensor", "quantize", "tensor_cache", "to_dense"]
