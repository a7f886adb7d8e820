"""Handing one row per sample to all of that sample's rows."""

from torch import Tensor

from hypervox import kernels

from .._checks import require, require_rows
from ..tensors.base import Self, TensorBase, require_kind
from ..tensors.keys import CoordinateSet
from ..tensors.sparse import SparseTensor
from ..tensors.store import AnySet
from ..topology import Points
from ..topology.rows import take_rows
from .module import SparseModule


def sample_rows(found: AnySet, pooled: CoordinateSet) -> Tensor:
    """For each row of a set, the row of `pooled` that has its batch index."""
    if pooled.registry is found.registry and pooled.recipe == ("origin", found.samples.serial):
        return pooled.sites.parents_of(found.sites)
    samples = Points(pooled.sites.coordinates).voxels(0)
    require_rows(samples.rows, pooled.sites.rows, "{} samples need one global row each, not {} rows")
    rows = samples.parents_of(found.sites)
    require((rows >= 0).all(), "a batch index of the input has no row in the global tensor")
    return rows


def broadcast(input: Self, input_glob: SparseTensor) -> Self:
    """Give each row of a sparse tensor or a field the features that `input_glob` has for its sample."""
    require_kind(input, TensorBase, "broadcasting")
    require_kind(input_glob, SparseTensor, "broadcasting")
    input_glob._check_rows()
    manager, pooled = input._manager, input_glob._manager._resolve(input_glob.coordinate_map_key)
    return input._like(take_rows(input_glob._F, sample_rows(manager._find(input.coordinate_key), pooled)))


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
