"""Submanifold and regular sparse convolution. Weights are `(out, *kernel_size, in)`, and shapes `(B, C, W, H, D)`."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hypervox.nn import topology

from .._cells import cells_of
from .serialize import encode_seq

__all__ = [
    "Algorithm",
    "NeighborCache",
    "SerializationMode",
    "SparseConv3dFunction",
    "SparseConv3dOutCoordAlgorithm",
    "SubMConv3dFunction",
    "set_algorithm",
    "set_hashmap_ratio",
    "sparse_conv3d",
    "sparse_submanifold_conv3d",
]


class Algorithm:
    """All convolve in the same way."""

    EXPLICIT_GEMM = "explicit_gemm"
    IMPLICIT_GEMM = "implicit_gemm"
    IMPLICIT_GEMM_SPLITK = "implicit_gemm_splitk"
    MASKED_IMPLICIT_GEMM = "masked_implicit_gemm"
    MASKED_IMPLICIT_GEMM_SPLITK = "masked_implicit_gemm_splitk"


class SerializationMode:
    """The order of the cells that `sparse_conv3d` makes. Assign one to the module's `SERIALIZATION_MODE`."""

    BXYZ = 0
    Z_ORDER = 1
    HILBERT = 2


class SparseConv3dOutCoordAlgorithm:
    """Both find the same cells in the same way."""

    HASHMAP = 0
    EXPAND_UNIQUE = 1


ALGORITHM = Algorithm.MASKED_IMPLICIT_GEMM_SPLITK
HASHMAP_RATIO = 2.0
OUT_COORD_HASHMAP_RATIO = 1.1
OUT_COORD_ALGO = SparseConv3dOutCoordAlgorithm.HASHMAP
SERIALIZATION_MODE = SerializationMode.BXYZ
_CURVES = {SerializationMode.Z_ORDER: "z_order", SerializationMode.HILBERT: "hilbert"}


def set_algorithm(algorithm: str) -> None:
    """Note the setting, which changes nothing."""
    global ALGORITHM
    ALGORITHM = algorithm


def set_hashmap_ratio(ratio: float) -> None:
    """Note the setting, which changes nothing."""
    global HASHMAP_RATIO
    HASHMAP_RATIO = ratio


class NeighborCache:
    """What a convolution returns, for later ones with the same coordinates and kernel size to share its kernel map.

    It fixes the stride, padding and dilation of a call that is given it. If the coordinates differ, the map is rebuilt.
    """

    def __init__(self, plan: topology.Plan, kernel_size: Sequence[int], coords: Tensor, out_coords: Tensor) -> None:
        self.plan = plan
        self.kernel_size = tuple(kernel_size)
        self.coords = topology.Snapshot(plan.source.coordinates, coords)
        self.out_coords = topology.Snapshot(plan.target.coordinates, out_coords)

    @property
    def neighbor_map(self) -> Tensor:
        """The uint32 `(M, K)` input row that each output row reads at each offset, or 0xffffffff."""
        return self.plan.table().clone().view(torch.uint32)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def geometry_for(self, weight: Tensor) -> topology.Geometry:
        """The window that the cache was built with, which must suit the weight."""
        if _kernel_size(weight) != self.kernel_size:
            raise ValueError(
                f"the cache is for kernel size {self.kernel_size}, but the weight has {_kernel_size(weight)}"
            )
        return self.plan.geometry


def _kernel_size(weight: Tensor) -> tuple[int, ...]:
    if weight.dim() != 5:
        raise ValueError(f"the weight must have the shape (out, width, height, depth, in), not {tuple(weight.shape)}")
    return tuple(weight.shape[1:4])


def _offsets(weight: Tensor, dilation: Sequence[int]) -> list[tuple[int, ...]]:
    axes = [range(0, size * step, step) for size, step in zip(_kernel_size(weight), dilation, strict=True)]
    return list(itertools.product(*axes))


def _convolve(feats: Tensor, cache: NeighborCache, weight: Tensor, bias: Tensor | None) -> Tensor:
    return cache.plan.convolve(feats, weight.flatten(1, 3).permute(1, 2, 0), bias)


def sparse_submanifold_conv3d(
    feats: Tensor,
    coords: Tensor,
    shape: Sequence[int],
    weight: Tensor,
    bias: Tensor | None = None,
    neighbor_cache: NeighborCache | None = None,
    dilation: Sequence[int] = (1, 1, 1),
) -> tuple[Tensor, NeighborCache]:
    """Convolve onto the input's own cells, with a centred kernel. Returns the features and the cache."""
    cache = neighbor_cache
    if cache is not None:
        geometry = cache.geometry_for(weight)
    elif all(size % 2 for size in _kernel_size(weight)):
        offsets = _offsets(weight, dilation)
        geometry = topology.Geometry(offsets, padding=offsets[len(offsets) // 2])
    else:
        raise ValueError(f"a submanifold convolution needs a kernel of odd size, not {_kernel_size(weight)}")
    if cache is None or not cache.coords.matches(coords):
        cache = NeighborCache(topology.plan(cells_of(coords), geometry), _kernel_size(weight), coords, coords)
    return _convolve(feats, cache, weight, bias), cache


def _output_cells(source: topology.Cells, geometry: topology.Geometry, shape: Sequence[int]) -> topology.Cells:
    """Those of a dense convolution's output that read any input, in the order of `SERIALIZATION_MODE`."""
    axes = zip(shape[2:], geometry.padding, geometry.offsets[-1], geometry.stride, strict=True)
    extent = [(size + 2 * padding - span - 1) // stride + 1 for size, padding, span, stride in axes]
    cells = topology.covering(source, geometry.within(0, extent))
    if SERIALIZATION_MODE not in _CURVES:
        return cells
    grid = [*shape[:2], *map(max, shape[2:], extent)]
    codes = encode_seq(cells.coordinates, grid, _CURVES[SERIALIZATION_MODE])
    return topology.Cells(cells.coordinates[(codes ^ torch.iinfo(codes.dtype).min).argsort()])  # Codes are unsigned.


def sparse_conv3d(
    feats: Tensor,
    coords: Tensor,
    shape: Sequence[int],
    weight: Tensor,
    bias: Tensor | None = None,
    neighbor_cache: NeighborCache | None = None,
    out_coords: Tensor | None = None,
    stride: Sequence[int] = (1, 1, 1),
    padding: Sequence[int] = (0, 0, 0),
    dilation: Sequence[int] = (1, 1, 1),
) -> tuple[Tensor, Tensor, NeighborCache]:
    """`torch.nn.functional.conv3d` at `out_coords`, or at each output that reads an input.

    Returns the features, their coordinates and the cache.
    """
    cache = neighbor_cache
    if cache is None:
        geometry = topology.Geometry(_offsets(weight, dilation), stride, padding, contract=True)
    else:
        geometry = cache.geometry_for(weight)
    if cache is not None and cache.coords.matches(coords):
        if out_coords is None:
            return _convolve(feats, cache, weight, bias), cache.plan.target.coordinates.clone(), cache
        if cache.out_coords.matches(out_coords):
            return _convolve(feats, cache, weight, bias), out_coords, cache
    source = cells_of(coords)
    target = _output_cells(source, geometry, shape) if out_coords is None else cells_of(out_coords)
    out_coords = target.coordinates.clone() if out_coords is None else out_coords
    cache = NeighborCache(topology.Plan(source, target, geometry), _kernel_size(weight), coords, out_coords)
    return _convolve(feats, cache, weight, bias), out_coords, cache


class SubMConv3dFunction:
    """`sparse_submanifold_conv3d`, with its arguments in another order."""

    @staticmethod
    def apply(
        feats: Tensor, coords: Tensor, shape: Sequence[int], cache: NeighborCache | None, weight: Tensor, *rest: Any
    ) -> tuple[Tensor, NeighborCache]:
        """The rest are `bias` and `dilation`."""
        return sparse_submanifold_conv3d(feats, coords, shape, weight, rest[0] if rest else None, cache, *rest[1:])


class SparseConv3dFunction:
    """`sparse_conv3d`, with its arguments in another order."""

    @staticmethod
    def apply(
        feats: Tensor, coords: Tensor, shape: Sequence[int], cache: NeighborCache | None, weight: Tensor, *rest: Any
    ) -> tuple[Tensor, Tensor, NeighborCache]:
        """The rest are `bias`, `out_coords`, `stride`, `padding` and `dilation`."""
        return sparse_conv3d(feats, coords, shape, weight, rest[0] if rest else None, cache, *rest[1:])
