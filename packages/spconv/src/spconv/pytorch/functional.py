"""Sums of tensors on different cells."""

import torch

from hypervox.nn import topology
from hypervox.nn.topology import Placement

from ._indices import Indices
from .core import SparseConvTensor, require_rows

__all__ = ["sparse_add", "sparse_add_hash_based"]


def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """The sum over the union of the tensors' cells, sorted. If one tensor has them all, its keys are kept."""
    if not tens:
        raise ValueError("there are no tensors to add")
    first = tens[0]
    expected = [first.batch_size, *first.spatial_shape, first.features.shape[-1]]
    for x in tens:
        require_rows(x.features, x.tracked_indices.peek().shape[0])
        found = [x.batch_size, *x.spatial_shape, x.features.shape[1]]
        if found != expected:
            raise ValueError(f"tensors of the dense shapes {expected} and {found} cannot be added")
    joined = Placement.of(torch.cat([x.tracked_indices.peek() for x in tens]))
    sorting = topology.plan(joined.cells, topology.Geometry([[0] * len(first.spatial_shape)]), topology.covering)
    total = first.replace_feature(sorting.reduce(joined.merge(torch.cat([x.features for x in tens]), "sum")))
    total.tracked_indices = Indices(Placement(sorting.target))
    total.indice_dict = {}
    if not torch.compiler.is_compiling():
        largest = max(tens, key=lambda x: x.features.shape[0])
        if largest.features.shape[0] == sorting.target.rows:
            total.indice_dict = largest.indice_dict
    return total


sparse_add_hash_based = sparse_add
