"""Code that walks a batch finds the features of a sparse tensor, and treats them as it would a dense one."""

import copy
import dataclasses

import pytest
import torch
from torch.utils._pytree import tree_map_only

import MinkowskiEngine as ME
from hypervox import nn
from tests import kit


def by_tree(batch, convert):
    return tree_map_only(torch.Tensor, convert, batch)


def by_replacing(batch, convert):
    """As FSDP does."""
    return [dataclasses.replace(x, **changes(x, convert)) for x in batch]


def by_assigning(batch, convert):
    """As Lightning does: into a deep copy that shares the fields."""
    twins = []
    for x in batch:
        values = {field.name: getattr(x, field.name) for field in dataclasses.fields(x)}
        twins.append(copy.deepcopy(x, {id(value): value for value in values.values()}))
        for name, value in (values | changes(x, convert)).items():
            setattr(twins[-1], name, value)
    return twins


def changes(x, convert):
    values = {field.name: getattr(x, field.name) for field in dataclasses.fields(x)}
    return {name: convert(value) for name, value in values.items() if torch.is_tensor(value)}


def related(library):
    features, cells = kit.scan(40)
    # Points that are no leaves cannot be deep-copied.
    field = library.TensorField(features, cells + torch.tensor([0, 0.3, 0.3, 0.3], requires_grad=True))
    return [field, field.sparse(), nn.SumPooling(2, 2, dimension=3)(field.sparse())]


every_walk = pytest.mark.parametrize("walk", [by_tree, by_replacing, by_assigning])


@every_walk
@pytest.mark.parametrize("library", [nn, ME])
def test_a_walk_converts_the_features_alone(walk, library):
    batch = related(library)
    for given, found in zip(batch, walk(batch, torch.Tensor.bfloat16), strict=True):
        assert type(found) is type(given) and found.sites is given.sites and found.C.dtype == given.C.dtype
        assert given.dtype == torch.float32 and torch.equal(found.F, given.F.bfloat16())


@every_walk
def test_coordinates_follow_the_features_to_another_device(walk):
    batch = related(nn)
    field, voxels, pooled = walk(batch, lambda tensor: tensor.to("meta"))
    assert all(x.C.is_meta and x.F.is_meta for x in (field, voxels, pooled)) and batch[1].C.is_cpu
    assert pooled.cells.finer((1, 1, 1)) is voxels.cells is field.points.voxels()
