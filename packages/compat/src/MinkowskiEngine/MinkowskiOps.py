"""Linear layers, stacks, and conversion to and from dense arrays."""

from hypervox import nn
from hypervox.nn import SparseTensor, TensorField, cat, dense_coordinates, to_sparse, to_sparse_all

__all__ = [
    "MinkowskiLinear",
    "MinkowskiStackCat",
    "MinkowskiStackMean",
    "MinkowskiStackSum",
    "MinkowskiStackVar",
    "MinkowskiToDenseTensor",
    "MinkowskiToFeature",
    "MinkowskiToSparseTensor",
    "SparseTensor",
    "TensorField",
    "cat",
    "dense_coordinates",
    "mean",
    "to_sparse",
    "to_sparse_all",
    "var",
]

MinkowskiLinear = nn.Linear
MinkowskiStackCat = nn.StackCat
MinkowskiStackMean = nn.StackMean
MinkowskiStackSum = nn.StackSum
MinkowskiStackVar = nn.StackVar
MinkowskiToDenseTensor = nn.ToDenseTensor
MinkowskiToFeature = nn.ToFeature
MinkowskiToSparseTensor = nn.ToSparseTensor
mean = nn.functional.mean
var = nn.functional.var
_sum = nn.functional.sum
