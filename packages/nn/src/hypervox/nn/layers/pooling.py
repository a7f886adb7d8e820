"""Pooling over windows and over whole samples."""

import enum
from typing import Literal

from torch import Tensor

from hypervox import kernels

from .. import topology
from .._arguments import PerAxis
from ..tensors.base import TensorBase, require_kind
from ..tensors.kernel_generator import KernelGenerator, layer_shape
from ..tensors.sparse import SparseTensor
from ..topology.geometry import coarser_spacing
from .broadcast import sample_rows
from .module import SparseModule, Target, describe, existing_cells, given_cells, plan_for

Reduction = Literal["sum", "mean", "max"]
_REDUCTIONS: tuple[Reduction, ...] = ("sum", "mean", "max")


class PoolingMode(enum.IntEnum):
    """The reduction of a pooling layer. Modes that differ only in their last words do the same."""

    LOCAL_SUM_POOLING = 0
    LOCAL_AVG_POOLING = 1
    LOCAL_MAX_POOLING = 2
    GLOBAL_SUM_POOLING_DEFAULT = 3
    GLOBAL_AVG_POOLING_DEFAULT = 4
    GLOBAL_MAX_POOLING_DEFAULT = 5
    GLOBAL_SUM_POOLING_KERNEL = 6
    GLOBAL_AVG_POOLING_KERNEL = 7
    GLOBAL_MAX_POOLING_KERNEL = 8
    GLOBAL_SUM_POOLING_PYTORCH_INDEX = 9
    GLOBAL_AVG_POOLING_PYTORCH_INDEX = 10
    GLOBAL_MAX_POOLING_PYTORCH_INDEX = 11


def _reduction(mode: Reduction | PoolingMode) -> Reduction:
    return _REDUCTIONS[mode.value % 3] if isinstance(mode, PoolingMode) else mode


def pool(
    input: SparseTensor,
    shape: KernelGenerator,
    reduce: Reduction | PoolingMode,
    coordinates: Target = None,
    *,
    transposed: bool = False,
) -> SparseTensor:
    """The `"sum"`, `"mean"` or `"max"` of the cells present in each window, or 0 if there is none."""
    if not shape.is_block:
        plan = plan_for(input, shape, coordinates, transposed)
        return input.with_cells(plan.target, plan.reduce(input.F, _reduction(reduce)))
    # A block needs no kernel map: each fine cell has one parent.
    target = existing_cells(input, shape, coordinates, transposed)
    source = input.cells
    if transposed:
        target = topology.transposed_plan(source, shape.block_geometry()).target if target is None else target
        window: tuple[Tensor, Tensor | None] = source.parents_of(target)[:, None], None
    else:
        target = source.blocks(shape.kernel_stride) if target is None else target
        # Given coordinates that are coarser than the layer's own output pool the whole of their cells.
        sizes = zip(coarser_spacing(source.spacing, shape.kernel_stride), target.spacing, strict=True)
        window = target.children_in(source, tuple(max(steps) for steps in sizes))
    return input.with_cells(target, kernels.gather_reduce(input.F, *window, _reduction(reduce)))


def global_pool(input: TensorBase, reduce: Reduction | PoolingMode, coordinates: Target = None) -> SparseTensor:
    """The `"sum"`, `"mean"` or `"max"` of each sample, as in `GlobalPooling`."""
    require_kind(input, TensorBase, "global pooling")
    target = given_cells(coordinates, input.coordinate_manager, (0,) * input.D)
    if target is None:
        target = topology.samples(input.sites)
        segments = target.children_in(input.sites)
    else:
        segments = kernels.segments(sample_rows(input.sites, target), target.rows)
    return input.with_cells(target, kernels.gather_reduce(input.F, *segments, _reduction(reduce)))


class PoolingBase(SparseModule):
    """The base of the layers that reduce the cells present in a window. An empty window gives 0.

    Windows are placed as a convolution's are, except that a cube as large as its stride is the block itself.
    """

    def __init__(
        self,
        kernel_size: PerAxis | None,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        kernel_generator: KernelGenerator | None = None,
        is_transpose: bool = False,
        pooling_mode: PoolingMode = PoolingMode.LOCAL_AVG_POOLING,
        dimension: int | None = None,
        *,
        expand_coordinates: bool = False,
    ) -> None:
        super().__init__()
        shape = layer_shape(
            self, kernel_generator, kernel_size, stride, dilation, dimension, is_transpose, expand_coordinates
        )
        self.kernel_generator = shape
        self.dimension = shape.dimension
        self.is_transpose = is_transpose
        self.pooling_mode = PoolingMode(pooling_mode)

    def forward(self, input: SparseTensor, coordinates: Target = None) -> SparseTensor:
        """Pool, onto `coordinates` if they are given."""
        return pool(input, self.kernel_generator, self.pooling_mode, coordinates, transposed=self.is_transpose)

    def extra_repr(self) -> str:
        return describe(self.kernel_generator)


class _FixedPooling(PoolingBase):
    _MODE: PoolingMode
    _TRANSPOSED = False

    def __init__(
        self,
        kernel_size: PerAxis | None = None,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        kernel_generator: KernelGenerator | None = None,
        dimension: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, dilation, kernel_generator, self._TRANSPOSED, self._MODE, dimension)


class SumPooling(_FixedPooling):
    """The sum of the cells in each window."""

    _MODE = PoolingMode.LOCAL_SUM_POOLING


class AvgPooling(_FixedPooling):
    """The mean of the cells present in each window; absent ones do not count."""

    _MODE = PoolingMode.LOCAL_AVG_POOLING


class MaxPooling(_FixedPooling):
    """The maximum of the cells present in each window.

    >>> import torch
    >>> x = SparseTensor(torch.tensor([[1.0], [5.0], [-2.0]]), torch.tensor([[0, 0], [0, 1], [0, 2]]))
    >>> MaxPooling(2, stride=2, dimension=1)(x).F.tolist()
    [[5.0], [-2.0]]
    """

    _MODE = PoolingMode.LOCAL_MAX_POOLING


class AvgUnpooling(_FixedPooling):
    """`PoolingTranspose`, divided by the number of cells that contribute."""

    _MODE = PoolingMode.LOCAL_AVG_POOLING
    _TRANSPOSED = True


class PoolingTranspose(PoolingBase):
    """The adjoint of `SumPooling`. It writes where `ConvolutionTranspose` would."""

    def __init__(
        self,
        kernel_size: PerAxis | None = None,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        dimension: int | None = None,
    ) -> None:
        common = kernel_size, stride, dilation, kernel_generator
        super().__init__(*common, True, PoolingMode.LOCAL_SUM_POOLING, dimension, expand_coordinates=expand_coordinates)


class Upsample(PoolingBase):
    """Nearest-neighbour upsampling: each fine cell copies the coarse cell that holds it.

    It writes where `ConvolutionTranspose` would; with `expand_coordinates`, to every cell of each coarse one.
    """

    def __init__(self, scale_factor: PerAxis, expand_coordinates: bool = False, dimension: int | None = None) -> None:
        mode = PoolingMode.LOCAL_MAX_POOLING  # Of one cell, and it keeps an integer type.
        super().__init__(
            scale_factor, scale_factor, 1, None, True, mode, dimension, expand_coordinates=expand_coordinates
        )


class GlobalPooling(SparseModule):
    """Reduces each sample of a sparse tensor or a field to one row, by default its mean.

    Rows are by ascending batch index, at tensor stride 0. A sample that pruning emptied keeps its row, which is 0.
    """

    def __init__(self, mode: PoolingMode = PoolingMode.GLOBAL_AVG_POOLING_PYTORCH_INDEX) -> None:
        super().__init__()
        self.pooling_mode = PoolingMode(mode)

    def forward(self, input: TensorBase, coordinates: Target = None) -> SparseTensor:
        return global_pool(input, self.pooling_mode, coordinates)


class GlobalSumPooling(GlobalPooling):
    """The sum of each sample."""

    def __init__(self, mode: PoolingMode = PoolingMode.GLOBAL_SUM_POOLING_PYTORCH_INDEX) -> None:
        super().__init__(mode)


class GlobalAvgPooling(GlobalPooling):
    """The mean of each sample."""


class GlobalMaxPooling(GlobalPooling):
    """The maximum of each sample."""

    def __init__(self, mode: PoolingMode = PoolingMode.GLOBAL_MAX_POOLING_PYTORCH_INDEX) -> None:
        super().__init__(mode)
