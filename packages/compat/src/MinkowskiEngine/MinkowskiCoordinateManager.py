"""The coordinate manager."""

from hypervox import nn
from MinkowskiEngineBackend._C import CoordinateMapKey, CoordinateMapType, GPUMemoryAllocatorType
from MinkowskiEngineBackend._C import MinkowskiAlgorithm as MinkowskiAlgorithm
from MinkowskiEngineBackend._counterparts import Counterpart

from ._v04.manager_methods import MethodsOf04


class CoordinateManager(MethodsOf04, nn.CoordinateManager, Counterpart):
    """The manager whose keys and tensors are MinkowskiEngine's."""

    key_type = CoordinateMapKey


def set_gpu_allocator(backend: GPUMemoryAllocatorType) -> None:
    """Check the choice, which changes nothing: torch's allocator is always used."""
    GPUMemoryAllocatorType(backend)


def set_coordinate_map_type(coordinate_map_type: CoordinateMapType) -> None:
    """Check the choice, which changes nothing: coordinates stay on the device that they are given on."""
    CoordinateMapType(coordinate_map_type)


set_memory_manager_backend = set_gpu_allocator
