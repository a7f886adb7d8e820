"""Less common names that the original has, and what a program is told when it expects something else."""

import warnings

import numpy as np
import pytest
import torch
from torchsparse.nn.functional.conv.conv_config import get_default_conv_config

import torchsparse
import torchsparse.nn as spnn
import torchsparse.nn.functional as F
from packages.torchsparse.tests.programs import NEW, scan
from torchsparse import SparseTensor
from torchsparse.operators import scatter_sum
from torchsparse.utils import to_dense
from torchsparse.utils.quantize import ravel_hash
from torchsparse.version import __version__

only_2_1 = pytest.mark.skipif(not NEW, reason="is about 2.1")


def test_names_are_where_the_original_has_them():
    assert __version__ == torchsparse.__version__ and get_default_conv_config is F.conv_config.get_default_conv_config


def test_ravel_hash_numbers_the_bounding_box():
    cells = np.random.default_rng(0).integers(-4, 9, (50, 3)).astype(np.int32)
    shifted = cells - cells.min(0)
    assert ravel_hash(cells).tolist() == np.ravel_multi_index(shifted.T, shifted.max(0) + 1).tolist()


def test_scatter_sum():
    values, index = torch.tensor([[1.0, 2], [3, 4], [5, 6]]), torch.tensor([2, 0, 2])
    assert scatter_sum(values, index, 0).tolist() == [[3, 4], [0, 0], [6, 8]]
    assert scatter_sum(values, index[:, None], 0, dim_size=4).tolist() == [[3, 4], [0, 0], [6, 8], [0, 0]]
    assert scatter_sum(values, torch.tensor([1, 1])).tolist() == [[0, 3], [0, 7], [0, 11]]


@only_2_1
def test_to_dense():
    feats, cells = scan()
    found = to_dense(feats, cells, (2, 6, 6, 6))
    assert torch.equal(found[cells.long().unbind(1)], feats) and found.count_nonzero() == feats.numel()


@only_2_1
@pytest.mark.parametrize(("size", "stride", "padding"), [(3, 1, 1), (2, 2, 0), (3, 2, 1)])
def test_a_kernel_map_gives_the_convolution(size, stride, padding):
    (feats, cells), layer = scan(), spnn.Conv3d(3, 2, size, stride, padding)
    expected = layer(SparseTensor(feats, cells, spatial_range=(2, 6, 6, 6)))
    found = F.build_kernel_map(cells, 60, size, stride, padding, spatial_range=(2, 6, 6, 6), mode="hashmap_on_the_fly")
    assert torch.equal(found["coords"], expected.C) and found["sizes"] == (60, len(expected.C))
    gathered = torch.cat([feats, torch.zeros(1, 3)])[found["out_in_map"][: len(expected.C)]]
    torch.testing.assert_close(torch.einsum("nki,kio->no", gathered, layer.kernel), expected.F)
    by_pairs = torch.zeros_like(expected.F)
    for weight, pairs in zip(layer.kernel, found["nbmaps"].split(found["nbsizes"].tolist()), strict=True):
        by_pairs = by_pairs.index_add(0, pairs[:, 1], feats[pairs[:, 0]] @ weight)
    torch.testing.assert_close(by_pairs, expected.F)


def test_an_ignored_dilation_is_reported():
    with pytest.warns(UserWarning, match="dilation=2 is ignored"):
        layer = spnn.Conv3d(3, 3, 3, dilation=2)
    with pytest.warns(UserWarning, match="is ignored"):
        F.conv3d(SparseTensor(*scan()), layer.kernel, 3, dilation=(1, 2, 1))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        spnn.Conv3d(3, 3, (3, 1, 3), dilation=(1, 2, 1))


def test_the_other_generations_state_names_the_stand_in():
    for name in ("cmaps", "kmaps") if NEW else ("_caches",):
        with pytest.raises(AttributeError, match="hypervox stand-in torchsparse=="):
            getattr(SparseTensor(*scan()), name)


@only_2_1
def test_a_1_4_program_is_told_of_the_stand_in():
    with pytest.warns(UserWarning, match="stand-in"), pytest.raises(ImportError):
        from torchsparse import PointTensor  # noqa: F401
    feats, cells = scan()
    cells = cells[cells[:, 0].argsort()]
    with pytest.warns(UserWarning, match="sample last.*stand-in"):
        spnn.Conv3d(3, 3)(SparseTensor(feats, cells.roll(-1, 1)))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        spnn.Conv3d(3, 3)(SparseTensor(feats, cells * torch.tensor([1, 1, 1, 0])))  # Flat, as pillars are.
