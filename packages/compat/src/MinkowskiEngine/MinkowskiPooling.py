"""Pooling."""

import functools

from hypervox import nn
from hypervox.nn import PoolingMode  # noqa: F401
from MinkowskiEngineBackend._counterparts import Counterpart

from ._functions import (
    MinkowskiDirectMaxPoolingFunction,  # noqa: F401
    MinkowskiGlobalPoolingFunction,
    MinkowskiLocalPoolingFunction,
    MinkowskiLocalPoolingTransposeFunction,
)


class MinkowskiAvgPooling(nn.AvgPooling, Counterpart, pooling=MinkowskiLocalPoolingFunction): ...


class MinkowskiAvgUnpooling(nn.AvgUnpooling, Counterpart, pooling=MinkowskiLocalPoolingTransposeFunction): ...


class MinkowskiGlobalAvgPooling(nn.GlobalAvgPooling, Counterpart, pooling=MinkowskiGlobalPoolingFunction): ...


class MinkowskiGlobalMaxPooling(nn.GlobalMaxPooling, Counterpart, pooling=MinkowskiGlobalPoolingFunction): ...


class MinkowskiGlobalPooling(nn.GlobalPooling, Counterpart, pooling=MinkowskiGlobalPoolingFunction): ...


class MinkowskiGlobalSumPooling(nn.GlobalSumPooling, Counterpart, pooling=MinkowskiGlobalPoolingFunction): ...


class MinkowskiMaxPooling(nn.MaxPooling, Counterpart, pooling=MinkowskiLocalPoolingFunction): ...


class MinkowskiPoolingBase(nn.PoolingBase, Counterpart):
    @functools.cached_property
    def pooling(self) -> type:
        """The function that a subclass calls in a `forward` of its own."""
        return MinkowskiLocalPoolingTransposeFunction if self.is_transpose else MinkowskiLocalPoolingFunction


class MinkowskiPoolingTranspose(nn.PoolingTranspose, Counterpart, pooling=MinkowskiLocalPoolingTransposeFunction): ...


class MinkowskiSumPooling(nn.SumPooling, Counterpart, pooling=MinkowskiLocalPoolingFunction): ...


class MinkowskiUpsample(nn.Upsample, Counterpart, pooling=MinkowskiLocalPoolingTransposeFunction): ...
