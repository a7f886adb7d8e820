"""The `*Function` classes, which take features, keys and a manager where a layer takes a sparse tensor."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hypervox.nn import (
    CoordinateManager,
    CoordinateMapKey,
    Interpolation,
    KernelGenerator,
    PoolingMode,
    SparseTensor,
    TensorBase,
    TensorField,
    functional,
)
from MinkowskiEngineBackend._C import BroadcastMode, ConvolutionMode


class Function:
    """Called as ``Class.apply(...)`` or ``Class().apply(...)``. Autograd follows the operators inside `forward`.

    An output key that names no set yet is filled in; one that does chooses the output's coordinates.
    """

    forward: Any

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Call `forward`, which uses no context."""
        return cls.forward(None, *args, **kwargs)


def _sparse(features: Tensor, key: CoordinateMapKey, manager: CoordinateManager | None) -> SparseTensor:
    return SparseTensor(features, coordinate_map_key=key, coordinate_manager=manager)


def _sparse_or_field(features: Tensor, key: CoordinateMapKey, manager: CoordinateManager | None) -> TensorBase:
    if key.is_field():
        return TensorField(features, coordinate_field_map_key=key, coordinate_manager=manager)
    return _sparse(features, key, manager)


def _filling(key: CoordinateMapKey | None, out: SparseTensor) -> Tensor:
    if key is not None and not key.is_key_set():
        key.set_key(out.coordinate_map_key)
    return out.F


def _convolving(transposed: bool) -> Any:
    def forward(
        ctx: object,
        input_features: Tensor,
        kernel_weights: Tensor,
        kernel_generator: KernelGenerator,
        convolution_mode: ConvolutionMode,
        in_coordinate_map_key: CoordinateMapKey,
        out_coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
    ) -> Tensor:
        x = _sparse(input_features, in_coordinate_map_key, coordinate_manager)
        key = out_coordinate_map_key
        out = functional.convolution(x, kernel_weights, kernel_generator, None, key, transposed=transposed)
        return _filling(key, out)

    return staticmethod(forward)


def _pooling(transposed: bool) -> Any:
    def forward(
        ctx: object,
        input_features: Tensor,
        pooling_mode: PoolingMode,
        kernel_generator: KernelGenerator,
        in_coordinate_map_key: CoordinateMapKey,
        out_coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
    ) -> Tensor:
        x = _sparse(input_features, in_coordinate_map_key, coordinate_manager)
        key = out_coordinate_map_key
        mode = PoolingMode.LOCAL_SUM_POOLING if transposed else pooling_mode
        return _filling(key, functional.pool(x, kernel_generator, mode, key, transposed=transposed))

    return staticmethod(forward)


class MinkowskiConvolutionFunction(Function):
    """The features of a convolution."""

    forward = _convolving(transposed=False)


class MinkowskiConvolutionTransposeFunction(Function):
    """The features of a transposed convolution."""

    forward = _convolving(transposed=True)


class MinkowskiLocalPoolingFunction(Function):
    """The features of sum, average or max pooling."""

    forward = _pooling(transposed=False)


class MinkowskiLocalPoolingTransposeFunction(Function):
    """The features of transposed pooling, which sums in every mode."""

    forward = _pooling(transposed=True)


class MinkowskiGlobalPoolingFunction(Function):
    """The features of global pooling."""

    @staticmethod
    def forward(
        ctx: object,
        input_features: Tensor,
        pooling_mode: PoolingMode,
        in_coordinate_map_key: CoordinateMapKey,
        out_coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
    ) -> Tensor:
        x = _sparse_or_field(input_features, in_coordinate_map_key, coordinate_manager)
        return _filling(out_coordinate_map_key, functional.global_pool(x, pooling_mode, out_coordinate_map_key))


class MinkowskiDirectMaxPoolingFunction(Function):
    """Row `r` is the maximum of ``in_feat[in_map[e]]`` over each `e` with ``out_map[e] == r``, or 0."""

    @staticmethod
    def forward(
        ctx: object, in_map: Tensor, out_map: Tensor, in_feat: Tensor, out_nrows: int, is_sorted: bool = False
    ) -> Tensor:
        return functional.spmm(out_map, in_map, None, (out_nrows, in_feat.shape[0]), in_feat, "max")


class MinkowskiBroadcastFunction(Function):
    """Each row plus, or times, its sample's global row."""

    @staticmethod
    def forward(
        ctx: object,
        input_features: Tensor,
        input_features_global: Tensor,
        operation_type: BroadcastMode,
        in_coords_key: CoordinateMapKey,
        glob_coords_key: CoordinateMapKey,
        coords_manager: CoordinateManager,
    ) -> Tensor:
        x = _sparse_or_field(input_features, in_coords_key, coords_manager)
        spread = functional.broadcast(x, _sparse(input_features_global, glob_coords_key, coords_manager))
        return (x + spread if BroadcastMode(operation_type) is BroadcastMode.ELEMENTWISE_ADDITON else x * spread).F


class MinkowskiInstanceNormFunction(Function):
    """The features of instance normalisation, without weight or bias."""

    @staticmethod
    def forward(
        ctx: object,
        in_feat: Tensor,
        in_coords_key: CoordinateMapKey,
        glob_coords_key: CoordinateMapKey | None = None,
        coords_manager: CoordinateManager | None = None,
        gpooling_mode: PoolingMode = PoolingMode.GLOBAL_AVG_POOLING_KERNEL,
    ) -> Tensor:
        x = _sparse_or_field(in_feat, in_coords_key, coords_manager)
        if glob_coords_key is not None:
            _filling(glob_coords_key, functional.global_pool(x.with_features(in_feat[:, :0]), gpooling_mode))
        return functional.instance_norm(x).F


class MinkowskiPruningFunction(Function):
    """The rows that a mask keeps. The output key is set to their coordinates."""

    @staticmethod
    def forward(
        ctx: object,
        in_feat: Tensor,
        mask: Tensor,
        in_coords_key: CoordinateMapKey,
        out_coords_key: CoordinateMapKey | None = None,
        coords_manager: CoordinateManager | None = None,
    ) -> Tensor:
        out = functional.prune(_sparse(in_feat, in_coords_key, coords_manager), mask)
        if out_coords_key is not None:
            out_coords_key.set_key(out.coordinate_map_key)
        return out.F


class MinkowskiUnionFunction(Function):
    """The sum of the features on the union of their sets, to which the output key is set."""

    @staticmethod
    def forward(
        ctx: object,
        in_coords_keys: Sequence[CoordinateMapKey],
        out_coords_key: CoordinateMapKey,
        coordinate_manager: CoordinateManager,
        *in_feats: Tensor,
    ) -> Tensor:
        if len(in_feats) != len(in_coords_keys):
            raise ValueError(f"{len(in_coords_keys)} keys do not match {len(in_feats)} matrices of features")
        inputs = zip(in_feats, in_coords_keys, strict=True)
        out = functional.union(*(_sparse(features, key, coordinate_manager) for features, key in inputs))
        out_coords_key.set_key(out.coordinate_map_key)
        return out.F


class MinkowskiInterpolationFunction(Function):
    """The interpolated features, then the input row, query row and weight of each corner present."""

    @staticmethod
    def forward(
        ctx: object,
        input_features: Tensor,
        tfield: Tensor,
        in_coordinate_map_key: CoordinateMapKey,
        coordinate_manager: CoordinateManager | None = None,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        x = _sparse(input_features, in_coordinate_map_key, coordinate_manager)
        out, (rows, queries), weights = Interpolation(True, True)(x, tfield)
        return out, rows, queries, weights


class MinkowskiSPMMFunction(Function):
    """A sparse matrix times a dense one."""

    @staticmethod
    def forward(
        ctx: object, rows: Tensor, cols: Tensor, vals: Tensor, size: torch.Size, mat: Tensor, cuda_spmm_alg: int = 1
    ) -> Tensor:
        return functional.spmm(rows, cols, vals, size, mat)


class MinkowskiSPMMAverageFunction(Function):
    """Row `r` is the mean of ``mat[cols[e]]`` over each `e` with ``rows[e] == r``, or 0."""

    @staticmethod
    def forward(
        ctx: object, rows: Tensor, cols: Tensor, size: torch.Size, mat: Tensor, cuda_spmm_alg: int = 1
    ) -> Tensor:
        return functional.spmm(rows, cols, None, size, mat, "mean")
