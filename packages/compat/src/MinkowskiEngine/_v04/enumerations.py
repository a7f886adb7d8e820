"""The enumerations that 0.5 renamed or dropped."""

import enum

from MinkowskiEngineBackend._C import GPUMemoryAllocatorType

MemoryManagerBackend = GPUMemoryAllocatorType


class GlobalPoolingMode(enum.Enum):
    """All pool in the same way."""

    AUTO = 0
    INDEX_SELECT = 1
    SPARSE = 2


class OperationType(enum.IntEnum):
    """`BroadcastMode`, as 0.4 names it."""

    ADDITION = 0
    MULTIPLICATION = 1
