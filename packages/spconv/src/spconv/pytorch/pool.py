"""Pools."""

from collections.abc import Hashable
from typing import Literal

from torch import Tensor

from hypervox import kernels
from hypervox.nn.topology import Placement, Plan

from ..core import ConvAlgo
from ._checks import PerAxis, require, require_rows
from ._window import WindowLayer
from .core import SparseConvTensor
from .modules import SparseModule

__all__ = [
    "SparseAvgPool",
    "SparseAvgPool1d",
    "SparseAvgPool2d",
    "SparseAvgPool3d",
    "SparseAvgPool4d",
    "SparseGlobalAvgPool",
    "SparseGlobalMaxPool",
    "SparseMaxPool",
    "SparseMaxPool1d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseMaxPool4d",
]


class _Pool(WindowLayer):
    def __init__(
        self,
        ndim: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis | None = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        indice_key: Hashable = None,
        subm: bool = False,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        window = kernel_size, kernel_size if stride is None else stride, padding, dilation
        super().__init__(ndim, *window, subm, indice_key, algo, record_voxel_count, name)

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


class SparseMaxPool1d(_FixedDimension, SparseMaxPool):
    """`SparseMaxPool` in 1-D. The stride defaults to the kernel size."""

    ndim = 1


class SparseMaxPool2d(_FixedDimension, SparseMaxPool):
    """`SparseMaxPool` in 2-D. The stride defaults to the kernel size."""

    ndim = 2


class SparseMaxPool3d(_FixedDimension, SparseMaxPool):
    """`SparseMaxPool` in 3-D. The stride defaults to the kernel size."""

    ndim = 3


class SparseMaxPool4d(_FixedDimension, SparseMaxPool):
    """`SparseMaxPool` in 4-D. The stride defaults to the kernel size."""

    ndim = 4


class SparseAvgPool1d(_FixedDimension, SparseAvgPool):
    """`SparseAvgPool` in 1-D. The stride defaults to the kernel size."""

    ndim = 1


class SparseAvgPool2d(_FixedDimension, SparseAvgPool):
    """`SparseAvgPool` in 2-D. The stride defaults to the kernel size."""

    ndim = 2


class SparseAvgPool3d(_FixedDimension, SparseAvgPool):
    """`SparseAvgPool` in 3-D. The stride defaults to the kernel size."""

    ndim = 3


class SparseAvgPool4d(_FixedDimension, SparseAvgPool):
    """`SparseAvgPool` in 4-D. The stride defaults to the kernel size."""

    ndim = 4


def _pool_samples(input: SparseConvTensor, reduce: Literal["mean", "max"]) -> Tensor:
    samples = input.tracked_indices.peek()[:, 0].int().contiguous()
    require_rows(input.features, samples.shape[0])
    require(((samples >= 0) & (samples < input.batch_size)).all(), "a sample's index lies outside batch_size")
    return kernels.gather_reduce(input.features, *kernels.segments(samples, int(input.batch_size)), reduce)


class SparseGlobalMaxPool(SparseModule):
    """Each sample's greatest features, as a plain `(batch_size, C)` tensor. A sample with no rows gives 0."""

    def forward(self, input: SparseConvTensor) -> Tensor:
        return _pool_samples(input, "max")


class SparseGlobalAvgPool(SparseModule):
    """Each sample's mean features, as a plain `(batch_size, C)` tensor. A sample with no rows gives 0."""

    def forward(self, input: SparseConvTensor) -> Tensor:
        return _pool_samples(input, "mean")
