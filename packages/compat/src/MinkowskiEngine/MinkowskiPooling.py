"""Pooling."""

from hypervox import nn
from hypervox.nn import PoolingMode

from ._functions import (
    MinkowskiDirectMaxPoolingFunction,
    MinkowskiGlobalPoolingFunction,
    MinkowskiLocalPoolingFunction,
    MinkowskiLocalPoolingTransposeFunction,
)

__all__ = [
    "MinkowskiAvgPooling",
    "MinkowskiAvgUnpooling",
    "MinkowskiDirectMaxPoolingFunction",
    "MinkowskiGlobalAvgPooling",
    "MinkowskiGlobalMaxPooling",
    "MinkowskiGlobalPooling",
    "MinkowskiGlobalPoolingFunction",
    "MinkowskiGlobalSumPooling",
    "MinkowskiLocalPoolingFunction",
    "MinkowskiLocalPoolingTransposeFunction",
    "MinkowskiMaxPooling",
    "MinkowskiPoolingBase",
    "MinkowskiPoolingTranspose",
    "MinkowskiSumPooling",
    "MinkowskiUpsample",
    "PoolingMode",
]

MinkowskiAvgPooling = nn.AvgPooling
MinkowskiAvgUnpooling = nn.AvgUnpooling
MinkowskiGlobalAvgPooling = nn.GlobalAvgPooling
MinkowskiGlobalMaxPooling = nn.GlobalMaxPooling
MinkowskiGlobalPooling = nn.GlobalPooling
MinkowskiGlobalSumPooling = nn.GlobalSumPooling
MinkowskiMaxPooling = nn.MaxPooling
MinkowskiPoolingBase = nn.PoolingBase
MinkowskiPoolingTranspose = nn.PoolingTranspose
MinkowskiSumPooling = nn.SumPooling
MinkowskiUpsample = nn.Upsample
