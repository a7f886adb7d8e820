"""Keys and the coordinate manager, where their arguments contradict those of 0.5."""

from torch import Tensor

from hypervox import nn
from MinkowskiEngineBackend._C import CoordinateMapKey

from ..MinkowskiCommon import StrideType
from ..MinkowskiCoordinateManager import CoordinateManager
from .manager_methods import KeyOrStride, sides


class CoordsKey(CoordinateMapKey, nn.CoordinateMapKey):
    """A `CoordinateMapKey` that names no set yet, made from the dimension as in 0.4."""

    def __init__(self, D: int) -> None:
        super().__init__(D + 1)


class CoordsManager(CoordinateManager):
    """The manager with the arguments of 0.4. Its flags for creation and duplicates change nothing."""

    def __init__(self, num_threads: int = -1, memory_manager_backend: object = None, D: int = -1) -> None:
        super().__init__(D)

    def stride(  # type: ignore[override]
        self, coords_key: nn.CoordinateMapKey, stride: StrideType, force_creation: bool = False
    ) -> nn.CoordinateMapKey:
        """The key of the strided cells."""
        return super().stride(coords_key, stride)

    def get_kernel_map(  # type: ignore[override]
        self,
        in_key_or_tensor_strides: KeyOrStride,
        out_key_or_tensor_strides: KeyOrStride,
        stride: StrideType = 1,
        kernel_size: StrideType = 3,
        dilation: StrideType = 1,
        region_type: int = 0,
        region_offset: Tensor | None = None,
        is_transpose: bool = False,
        is_pool: bool = False,
        on_gpu: bool = False,
    ) -> tuple[list[Tensor], list[Tensor]]:
        """For each offset that joins any cells, its input rows; then their output rows. On the CPU unless `on_gpu`."""
        keys = in_key_or_tensor_strides, out_key_or_tensor_strides
        region = nn.RegionType(region_type)
        found = self.kernel_map(*keys, stride, kernel_size, dilation, region, region_offset, is_transpose, is_pool)
        return sides([pairs.long() if on_gpu else pairs.long().cpu() for pairs in found.values()])
