"""What layers share."""

from torch import Tensor, nn

from ..tensors import targets
from ..tensors.base import require_kind
from ..tensors.kernel_generator import KernelGenerator
from ..tensors.keys import CoordinateMapKey
from ..tensors.sparse import SparseTensor
from ..topology import Plan
from ..topology.geometry import coarser_spacing, finer_spacing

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
        return (targets.transposed_key if transposed else targets.forward_key)(manager, key, shape, pooling)
    if isinstance(given, (CoordinateMapKey, SparseTensor)):
        key = given if isinstance(given, CoordinateMapKey) else given.coordinate_map_key
        manager._resolve(key)
        return key
    rescale = finer_spacing if transposed else coarser_spacing
    return manager.insert_and_map(given, rescale(x.cells.spacing, shape.kernel_stride))[0]


def plan_onto(x: SparseTensor, key: CoordinateMapKey, shape: KernelGenerator, transposed: bool) -> Plan:
    source = x.cells
    target = source if key is x.coordinate_map_key else x._manager._resolve(key).sites
    return Plan(source, target, shape.geometry, transposed)


def describe(shape: KernelGenerator) -> str:
    return f"kernel_size={shape.kernel_size}, stride={shape.kernel_stride}, dilation={shape.kernel_dilation}"
