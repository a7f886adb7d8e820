"""What layers share."""

from torch import Tensor, nn

from ._kernel_generator import KernelGenerator
from ._keys import CoordinateMapKey
from ._sparse_tensor import SparseTensor
from ._tensor import require_kind

Target = Tensor | CoordinateMapKey | SparseTensor | None


class SparseModule(nn.Module):
    """A layer that takes sparse tensors."""


def output_key(
    x: SparseTensor, shape: KernelGenerator, given: Target, transposed: bool, pooling: bool = False
) -> CoordinateMapKey:
    """Where a layer with a kernel writes. A key that names no set yet counts as none given."""
    require_kind(x, SparseTensor, "pooling" if pooling else "a convolution")
    x._check_rows()
    manager, key = x._manager, x.coordinate_map_key
    if shape.dimension != manager.D:
        raise ValueError(f"the layer has dimension {shape.dimension}, but its input has {manager.D}")
    if given is None or (isinstance(given, CoordinateMapKey) and not given.is_key_set()):
        return manager._transposed_key(key, shape, pooling) if transposed else manager._output_key(key, shape, pooling)
    if isinstance(given, CoordinateMapKey):
        return given
    if isinstance(given, SparseTensor):
        return given.coordinate_map_key
    rescale = manager._finer if transposed else manager._coarser
    return manager.insert_and_map(given, rescale(manager._resolve(key), shape.kernel_stride))[0]


def describe(shape: KernelGenerator) -> str:
    return f"kernel_size={shape.kernel_size}, stride={shape.kernel_stride}, dilation={shape.kernel_dilation}"
