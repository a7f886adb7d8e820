"""Handing one row per sample to all of that sample's rows."""

from torch import Tensor

from hypervox import kernels

from ._cells import floored
from ._checks import require, require_rows
from ._keys import CoordinateSet
from ._manager import CoordinateManager
from ._module import SparseModule
from ._rows import take_rows
from ._sparse_tensor import SparseTensor
from ._store import AnySet, cells_of
from ._tensor import Self, TensorBase, require_kind


def sample_rows(manager: CoordinateManager, found: AnySet, pooled: CoordinateSet) -> Tensor:
    """For each row of a set, the row of `pooled` that has its batch index."""
    if pooled.registry is found.registry and pooled.recipe == ("origin", found.samples.serial):
        return manager._parents(found, pooled, pooled.stride)
    zeros = (0,) * manager.D
    samples = kernels.unique(floored(pooled.cells.cells, zeros))[0]
    require_rows(
        samples.cells.shape[0], pooled.cells.cells.shape[0], "{} samples need one global row each, not {} rows"
    )
    rows = kernels.lookup(samples, floored(cells_of(found), zeros))
    require((rows >= 0).all(), "a batch index of the input has no row in the global tensor")
    return rows


def broadcast(input: Self, input_glob: SparseTensor) -> Self:
    """Give each row of a sparse tensor or a field the features that `input_glob` has for its sample."""
    require_kind(input, TensorBase, "broadcasting")
    require_kind(input_glob, SparseTensor, "broadcasting")
    manager, pooled = input._manager, input_glob._manager._resolve(input_glob.coordinate_map_key)
    return input._like(take_rows(input_glob._F, sample_rows(manager, manager._find(input.coordinate_key), pooled)))


class Broadcast(SparseModule):
    """``out[i] = input_glob[batch(i)]``, where `input_glob` has one row per sample, as global pooling gives."""

    def forward(self, input: Self, input_glob: SparseTensor) -> Self:
        return broadcast(input, input_glob)


class BroadcastAddition(SparseModule):
    """``out[i] = input[i] + input_glob[batch(i)]``."""

    def forward(self, input: Self, input_glob: SparseTensor) -> Self:
        return input + broadcast(input, input_glob)


class BroadcastMultiplication(SparseModule):
    """``out[i] = input[i] * input_glob[batch(i)]``."""

    def forward(self, input: Self, input_glob: SparseTensor) -> Self:
        return input * broadcast(input, input_glob)


class BroadcastConcatenation(Broadcast):
    """The channels of ``input[i]``, then those of ``input_glob[batch(i)]``."""

    def forward(self, input: Self, input_glob: SparseTensor) -> Self:
        spread = broadcast(input, input_glob)
        return input._like(kernels.concatenate([input._F, spread._F]))
