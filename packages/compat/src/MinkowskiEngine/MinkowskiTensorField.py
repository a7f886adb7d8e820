"""The tensor field."""

from hypervox.nn import SparseTensor, SparseTensorQuantizationMode, TensorField

__all__ = ["SparseTensor", "SparseTensorQuantizationMode", "TensorField"]
