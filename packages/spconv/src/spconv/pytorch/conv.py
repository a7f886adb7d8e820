"""Convolutions in one to four dimensions. `SparseConvolution` describes their arguments."""

from collections.abc import Hashable

from hypervox.nn.topology import PerAxis

from ..core import ConvAlgo
from ._convolution import SparseConvolution
from .core import SparseConvTensor as SparseConvTensor  # Programs import these three from here.
from .core import expand_nd as expand_nd
from .modules import SparseModule as SparseModule

__all__ = [
    "SparseConv1d",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConv4d",
    "SparseConvTranspose1d",
    "SparseConvTranspose2d",
    "SparseConvTranspose3d",
    "SparseConvTranspose4d",
    "SparseConvolution",
    "SparseInverseConv1d",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseInverseConv4d",
    "SubMConv1d",
    "SubMConv2d",
    "SubMConv3d",
    "SubMConv4d",
]


class _Submanifold(SparseConvolution):
    """A submanifold convolution, which keeps its input's rows, in their order."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Hashable = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        *,
        use_hash: bool = False,
    ) -> None:
        common = self.ndim, in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
        super().__init__(*common, subm=True, indice_key=indice_key, algo=algo, fp32_accum=fp32_accum, name=name)


class _Regular(SparseConvolution):
    """A convolution onto every cell whose window holds an input, sorted."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Hashable = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        *,
        use_hash: bool = False,
    ) -> None:
        common = self.ndim, in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
        super().__init__(
            *common,
            transposed=self.transposed,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            record_voxel_count=record_voxel_count,
            name=name,
        )


class _Transposed(_Regular):
    """A transposed convolution onto every cell that an input reaches, sorted."""

    transposed = True


class _Inverse(SparseConvolution):
    """A convolution back onto the input rows of the layer that saved `indice_key`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        indice_key: Hashable,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        common = self.ndim, in_channels, out_channels, kernel_size
        super().__init__(
            *common, bias=bias, inverse=True, indice_key=indice_key, algo=algo, fp32_accum=fp32_accum, name=name
        )


class SubMConv1d(_Submanifold, ndim=1): ...


class SubMConv2d(_Submanifold, ndim=2): ...


class SubMConv3d(_Submanifold, ndim=3): ...


class SubMConv4d(_Submanifold, ndim=4): ...


class SparseConv1d(_Regular, ndim=1): ...


class SparseConv2d(_Regular, ndim=2): ...


class SparseConv3d(_Regular, ndim=3): ...


class SparseConv4d(_Regular, ndim=4): ...


class SparseConvTranspose1d(_Transposed, ndim=1): ...


class SparseConvTranspose2d(_Transposed, ndim=2): ...


class SparseConvTranspose3d(_Transposed, ndim=3): ...


class SparseConvTranspose4d(_Transposed, ndim=4): ...


class SparseInverseConv1d(_Inverse, ndim=1): ...


class SparseInverseConv2d(_Inverse, ndim=2): ...


class SparseInverseConv3d(_Inverse, ndim=3): ...


class SparseInverseConv4d(_Inverse, ndim=4): ...


DEFAULT_SPARSE_CONV_TYPES = {globals()[name] for name in __all__} - {SparseConvolution}
