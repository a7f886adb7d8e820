"""What layers share: their base, and the choice of the cells that they write to."""

from torch import Tensor, nn

from .. import topology
from ..tensors.base import require_kind
from ..tensors.kernel_generator import KernelGenerator
from ..tensors.keys import CoordinateMapKey
from ..tensors.manager import CoordinateManager
from ..tensors.sparse import SparseTensor
from ..topology import Cells, Plan
from ..topology.geometry import coarser_spacing, finer_spacing

Target = SparseTensor | Cells | Tensor | CoordinateMapKey | None


class SparseModule(nn.Module):
    """A layer that takes sparse tensors."""


def given_cells(target: Target, manager: CoordinateManager, spacing: tuple[int, ...]) -> Cells | None:
    """The set that a caller asks for. Bare coordinates get `spacing`, and a key that names no set counts as none."""
    if isinstance(target, SparseTensor):
        return target.cells
    if isinstance(target, CoordinateMapKey):
        return manager.cells_of(target) if target.is_key_set() else None
    if target is None or isinstance(target, Cells):
        return target
    return manager.cells_of(manager.insert_and_map(target, spacing)[0])


def existing_cells(x: SparseTensor, shape: KernelGenerator, target: Target, transposed: bool) -> Cells | None:
    """Where a layer writes unless it makes its own cells: onto those given, or back where its input came from."""
    require_kind(x, SparseTensor, "a convolution or pooling layer")
    if shape.dimension != x.D:
        raise ValueError(f"the layer has dimension {shape.dimension}, but its input has {x.D}")
    returns = transposed and not shape.expand_coordinates
    if target is None and not returns:
        return None
    source = x.cells
    manager = x.coordinate_manager
    rescale = finer_spacing if transposed else coarser_spacing
    spacing = rescale(source.spacing, shape.kernel_stride) if isinstance(target, Tensor) else source.spacing
    cells = given_cells(target, manager, spacing)
    if cells is not None or not returns:
        return cells
    finer = finer_spacing(source.spacing, shape.kernel_stride)
    cells = source.finer(finer)
    return manager.cells_of(finer) if cells is None and manager.names.find(finer) is not None else cells


def plan_for(x: SparseTensor, shape: KernelGenerator, target: Target, transposed: bool) -> Plan:
    cells = existing_cells(x, shape, target, transposed)
    source = x.sites
    geometry = shape.geometry
    if cells is not None:
        return Plan(source, cells, geometry, transposed)
    if transposed:
        return topology.transposed_plan(source, geometry)
    if shape.expand_coordinates:
        return topology.plan(source, geometry, topology.covering)
    is_submanifold = max(geometry.stride) == 1
    return Plan(source, source, geometry) if is_submanifold else topology.plan(source, geometry)


def describe(shape: KernelGenerator) -> str:
    return f"kernel_size={shape.kernel_size}, stride={shape.kernel_stride}, dilation={shape.kernel_dilation}"
