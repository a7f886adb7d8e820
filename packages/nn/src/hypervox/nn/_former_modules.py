"""The modules that pickles written by version 0.1 name, such as those of whole models."""

import importlib
import sys
from types import ModuleType
from typing import Any

from torch import Tensor, nn

from hypervox.kernels import CellSet

from .layers.convolution import convolution
from .tensors import keys
from .tensors.sparse import SparseTensor
from .topology import Cells, Points

_LAYERS = (
    "batch_norm blocks broadcast conversion convolution module nonlinearities normalization pointwise pooling relu "
    "resampling spmm stacks sync_batch_norm"
)
_MOVED = {
    **{f"_{name}": f"layers.{name}" for name in _LAYERS.split()},
    **{f"_{name}": f"tensors.{name}" for name in ("kernel_generator", "manager", "modes")},
    "_sparse_tensor": "tensors.sparse",
    "_tensor_field": "tensors.field",
    "models._resnet": "models.resnet",
    "models._unet": "models.unet",
}


class FusedConvolution(nn.Module):
    kernel: Tensor
    bias: Tensor | None

    def forward(self: Any, input: SparseTensor, *, residual: SparseTensor | None = None) -> SparseTensor:
        options = {"transposed": self.transposed, "groups": self.groups, "residual": residual, "relu": self.relu}
        return convolution(input, self.kernel, self.shape, self.bias, **options)


class FusedBlock(nn.Module):
    def forward(self: Any, x: SparseTensor) -> SparseTensor:
        return self.last(self.body(x), residual=x if self.downsample is None else self.downsample(x))


def _coordinate_set(registry: keys.Registry, cells: CellSet, stride: tuple[int, ...], *rest: Any) -> keys.CoordinateSet:
    return keys.CoordinateSet(registry, Cells(cells, stride), *rest)


def _point_set(registry: keys.Registry, points: Tensor, cells: Tensor, *rest: Any) -> keys.PointSet:
    return keys.PointSet(registry, Points(points, cells), *rest)


def _provide(name: str, **members: object) -> None:
    module = sys.modules[f"{__package__}.{name}"] = ModuleType(f"{__package__}.{name}")
    vars(module).update(members)


for _former, _present in _MOVED.items():
    sys.modules[f"{__package__}.{_former}"] = importlib.import_module(f"{__package__}.{_present}")
_provide("_fuse", FusedConvolution=FusedConvolution, FusedBlock=FusedBlock)
_provide(
    "_keys",
    CoordinateMapKey=keys.CoordinateMapKey,
    CoordinateSet=_coordinate_set,
    PointSet=_point_set,
    Registry=keys.Registry,
    Samples=keys.Samples,
)
