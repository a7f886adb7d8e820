"""Enumerations and device queries. The switches for allocators and algorithms are accepted and change nothing."""

import enum

import torch

from hypervox.nn import CoordinateMapKey, PoolingMode, RegionType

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
]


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
