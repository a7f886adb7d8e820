"""Pools. In those that are named for a dimension, the stride defaults to the kernel size."""

from collections.abc import Hashable

import torch
from torch import Tensor

from hypervox import kernels
from hypervox.kernels import internals
from hypervox.nn.topology import PerAxis, Placement, Plan

from ..core import ConvAlgo
from ._window import WindowLayer
from .core import SparseConvTensor, require_rows
from .modules import SparseModule

__all__ = [
    "SparseAvgPool",
    "SparseAvgPool1d",
    "SparseAvgPool2d",
    "SparseAvgPool3d",
    "SparseAvgPool4d",
    "SparseGlobalAvgPool",
    "SparseGlobalMaxOrAvgPool",
    "SparseGlobalMaxPool",
    "SparseMaxPool",
    "SparseMaxPool1d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseMaxPool4d",
]

_OUTSIDE = "a sample's index lies outside batch_size"


class _Pool(WindowLayer):
    def _reduce(self, plan: Plan, placement: Placement, features: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        self._check_input(input)
        plan, placement, output = self._join(input)
        pooled = self._reduce(plan, placement, input.features)
        output.features = placement.repeat(pooled) if self.subm else pooled
        return output


class SparseMaxPool(_Pool):
    """The greatest of zero and the rows in each window. Cells are chosen as by a convolution."""

    def _reduce(self, plan: Plan, placement: Placement, features: Tensor) -> Tensor:
        return plan.reduce(placement.merge(features, "max"), "max").relu()


class SparseAvgPool(_Pool):
    """The mean of the rows in each window. Cells are chosen as by a convolution."""

    def _reduce(self, plan: Plan, placement: Placement, features: Tensor) -> Tensor:
        means = plan.reduce(placement.merge(features, "sum"), "mean")
        if not placement.may_repeat:
            return means
        return means / plan.reduce(placement.merge(features.new_ones(features.shape[0], 1), "sum"), "mean")


class _FixedDimension(_Pool):
    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        indice_key: Hashable = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
        *,
        subm: bool = False,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(self.ndim, *window, indice_key, subm, algo, record_voxel_count, name)


class SparseMaxPool1d(_FixedDimension, SparseMaxPool, ndim=1): ...


class SparseMaxPool2d(_FixedDimension, SparseMaxPool, ndim=2): ...


class SparseMaxPool3d(_FixedDimension, SparseMaxPool, ndim=3): ...


class SparseMaxPool4d(_FixedDimension, SparseMaxPool, ndim=4): ...


class SparseAvgPool1d(_FixedDimension, SparseAvgPool, ndim=1): ...


class SparseAvgPool2d(_FixedDimension, SparseAvgPool, ndim=2): ...


class SparseAvgPool3d(_FixedDimension, SparseAvgPool, ndim=3): ...


class SparseAvgPool4d(_FixedDimension, SparseAvgPool, ndim=4): ...


ALL_POOL_LAYERS = {SparseMaxPool, SparseAvgPool, *_FixedDimension.__subclasses__()}


class SparseGlobalMaxOrAvgPool(SparseModule):
    """Each sample's mean or greatest features, as a plain `(batch_size, C)` tensor. A sample with no rows gives 0."""

    def __init__(self, is_mean: bool, name: str | None = None) -> None:
        super().__init__(name)
        self.is_mean = is_mean

    def forward(self, input: SparseConvTensor) -> Tensor:
        samples = input.tracked_indices.peek()[:, 0].int().contiguous()
        require_rows(input.features, samples.shape[0])
        are_inside = ((samples >= 0) & (samples < input.batch_size)).all()
        if torch.compiler.is_compiling():
            internals.assert_async(are_inside, _OUTSIDE)
        elif not are_inside:
            raise ValueError(_OUTSIDE)
        segments = kernels.segments(samples, int(input.batch_size))
        return kernels.gather_reduce(input.features, *segments, "mean" if self.is_mean else "max")


class SparseGlobalMaxPool(SparseGlobalMaxOrAvgPool):
    """Each sample's greatest features."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(False, name)


class SparseGlobalAvgPool(SparseGlobalMaxOrAvgPool):
    """Each sample's mean features."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(True, name)
