"""Handing one row per sample to all of that sample's rows."""

from torch import Tensor

from hypervox import kernels

from .. import topology
from .._checks import require, require_rows
from ..tensors.base import Self, TensorBase, require_kind
from ..tensors.sparse import SparseTensor
from ..topology import Cells, Points, Sites, take_rows
from .module import SparseModule


def sample_rows(sites: Sites, pooled: Cells) -> Tensor:
    """For each row of a set, the row of `pooled` that has its batch index."""
    if pooled is topology.samples(sites):
        return pooled.parents_of(sites)
    samples = Points(pooled.coordinates).voxels(0)
    require_rows(samples.rows, pooled.rows, "{} samples need one global row each, not {} rows")
    rows = samples.parents_of(sites)
    require((rows >= 0).all(), "a batch index of the input has no row in the global tensor")
    return rows


def broadcast(input: Self, input_glob: SparseTensor) -> Self:
    """Give each row of a sparse tensor or a field the features that `input_glob` has for its sample."""
    require_kind(input, TensorBase, "broadcasting")
    require_kind(input_glob, SparseTensor, "broadcasting")
    return input.with_features(take_rows(input_glob.F, sample_rows(input.sites, input_glob.cells)))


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
        return input.with_features(kernels.concatenate([input.F, spread.F]))
