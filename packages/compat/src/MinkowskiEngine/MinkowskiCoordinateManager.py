"""The coordinate manager."""

from hypervox.nn import CoordinateManager, CoordinateMapKey
from MinkowskiEngineBackend._C import CoordinateMapType, GPUMemoryAllocatorType, MinkowskiAlgorithm

__all__ = [
    "CoordinateManager",
    "CoordinateMapKey",
    "CoordinateMapType",
    "GPUMemoryAllocatorType",
    "MinkowskiAlgorithm",
    "set_coordinate_map_type",
    "set_gpu_allocator",
    "set_memory_manager_backend",
]


def set_gpu_allocator(backend: GPUMemoryAllocatorType) -> None:
    """Check the choice, which changes nothing: torch's allocator is always used."""
    GPUMemoryAllocatorType(backend)


def set_coordinate_map_type(coordinate_map_type: CoordinateMapType) -> None:
    """Check the choice, which changes nothing: coordinates stay on the device that they are given on."""
    CoordinateMapType(coordinate_map_type)


set_memory_manager_backend = set_gpu_allocator
