"""Enumerations, quantization and device queries. Switches for allocators and algorithms change nothing."""

import enum
from typing import Any

import numpy as np
import torch

from hypervox import nn
from hypervox.nn import PoolingMode
from hypervox.quantize import voxelize

from ._counterparts import Counterpart

__all__ = [
    "BroadcastMode",
    "ConvolutionMode",
    "CoordinateMapKey",
    "CoordinateMapType",
    "GPUMemoryAllocatorType",
    "MinkowskiAlgorithm",
    "PoolingMode",
    "RegionType",
    "cuda_version",
    "cudart_version",
    "get_gpu_memory_info",
    "is_cuda_available",
    "quantize_label_np",
    "quantize_label_th",
    "quantize_np",
    "quantize_th",
]


class CoordinateMapKey(nn.CoordinateMapKey, Counterpart):
    """A key, with the methods of 0.4 too."""

    @property
    def D(self) -> int:
        """The number of spatial axes."""
        return self.get_coordinate_size() - 1

    def isKeySet(self) -> bool:
        """`is_key_set`."""
        return self.is_key_set()

    def setKey(self, key: Any) -> None:
        """`set_key`, to what `getKey` returned."""
        self.set_key(key)

    def getKey(self) -> tuple[tuple[int, ...], str]:
        """A hashable name of the set."""
        stride, name = self.get_key()
        return tuple(stride), name

    def setTensorStride(self, tensor_stride: Any) -> None:
        """Choose the stride of the set that this key is going to name."""
        stride = np.broadcast_to(tensor_stride, self.D).tolist()
        if self.is_key_set() and stride != self.get_tensor_stride():
            raise ValueError("the stride of a set never changes: call set_tensor_stride on the SparseTensor instead")
        self._wanted_stride = stride

    def getTensorStride(self) -> list[int]:
        """The stride of the set, or that chosen for it."""
        return self.get_tensor_stride() if self.is_key_set() else getattr(self, "_wanted_stride", [1] * self.D)


class RegionType(enum.IntEnum):
    """`hypervox.nn.RegionType`, with the spellings of 0.4 too."""

    HYPER_CUBE = HYPERCUBE = 0
    HYPER_CROSS = HYPERCROSS = 1
    CUSTOM = 2
    HYBRID = 3


class BroadcastMode(enum.IntEnum):
    """The operation of `MinkowskiBroadcastFunction`, in the original's spelling."""

    ELEMENTWISE_ADDITON = 0
    ELEMENTWISE_MULTIPLICATION = 1


class ConvolutionMode(enum.IntEnum):
    """All convolve in the same way."""

    DEFAULT = 0
    DIRECT_GEMM = 1
    COPY_GEMM = 2


class CoordinateMapType(enum.IntEnum):
    """Coordinates stay on the device that they are given on, whichever is chosen."""

    CPU = 0
    CUDA = 1


class GPUMemoryAllocatorType(enum.IntEnum):
    """torch's allocator is used, whichever is chosen."""

    PYTORCH = 0
    CUDA = 1


class MinkowskiAlgorithm(enum.IntEnum):
    """All build maps in the same way."""

    DEFAULT = 0
    MEMORY_EFFICIENT = 1
    SPEED_OPTIMIZED = 2


def quantize_np(coords: Any) -> tuple[Any, Any]:
    """The first row of each distinct cell and the cell of each row, in the container of `coords`."""
    voxels = voxelize(coords, 1)
    return voxels.index, voxels.inverse


def quantize_label_np(coords: Any, labels: Any, ignore_label: int) -> tuple[Any, Any, Any]:
    """`quantize_np`, then each cell's label, or `ignore_label` where its rows disagree."""
    voxels = voxelize(coords, 1, labels=labels, label_reduction="ignore", ignore_label=ignore_label)
    return voxels.index, voxels.inverse, voxels.labels


quantize_th, quantize_label_th = quantize_np, quantize_label_np


def is_cuda_available() -> bool:
    """Whether torch can use a GPU."""
    return torch.cuda.is_available()


def cuda_version() -> int:
    """The CUDA version that torch was built with, as 12040 for 12.4, or -1."""
    if torch.version.cuda is None:
        return -1
    major, minor = torch.version.cuda.split(".")[:2]
    return 1000 * int(major) + 10 * int(minor)


cudart_version = cuda_version


def get_gpu_memory_info() -> tuple[int, int]:
    """The free and total bytes of the current GPU, or zeros."""
    return torch.cuda.mem_get_info() if is_cuda_available() else (0, 0)
