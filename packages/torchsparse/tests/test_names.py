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
from torchsparse.backbones import SparseResNet21D, SparseResUNet42
from torchsparse.nn.utils import get_kernel_offsets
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


@only_2_1
def test_a_transposed_kernel_map_has_the_same_pairs():
    kmap = F.transpose_kernel_map(F.build_kernel_map(scan()[1], 60, 3, 2, 1, spatial_range=(2, 6, 6, 6)), ifsort=False)

    def triples(table):
        return [(row, tap, int(table[row, tap])) for row, tap in (table >= 0).nonzero().tolist()]

    assert sorted(triple[::-1] for triple in triples(kmap["out_in_map"])) == triples(kmap["out_in_map_t"]) != []


@only_2_1
def test_generated_coordinates_are_clamped_into_the_range():
    cells = scan()[1]
    axes = (2 * cells[:, None, 1:] + get_kernel_offsets(3)).clamp(0, 10)
    expected = torch.cat([cells[:, None, :1].expand(-1, 27, 1), axes], 2).flatten(0, 1).unique(dim=0)
    assert torch.equal(F.spupsample_generative(cells, 2, 3, spatial_range=(2, 11, 11, 11)), expected)


def test_the_backbones_have_the_stages_and_parameters_of_the_original():
    x = SparseTensor(*scan(300, extent=32), spatial_range=(2, 32, 32, 32))
    unet = SparseResUNet42(in_channels=3, width_multiplier=0.125)
    results = unet(x)
    assert [y.F.shape[1] for y in results] == [4, 4, 8, 16, 32, 32, 16, 12, 12]
    assert [y.s[0] for y in results] == [1, 2, 4, 8, 16, 8, 4, 2, 1] and torch.equal(results[-1].C, x.C)
    assert unet.state_dict()["decoders.1.fuse.0.shortcut.0.kernel"].shape == (24, 16)
    encoder = SparseResNet21D(in_channels=3, width_multiplier=0.125)
    assert [y.s for y in encoder(x)] == [(1, 1, 1), (2, 2, 2), (4, 4, 4), (8, 8, 8), (8, 16, 8)]
    assert encoder.state_dict()["2.1.main.3.kernel"].shape == (27, 8, 8)


@pytest.mark.skipif(NEW, reason="is about 2.0")
def test_the_tuning_arguments_of_2_0_change_nothing():
    x, layer = SparseTensor(*scan()), spnn.Conv3d(3, 2)
    assert torch.equal(F.conv3d(x, layer.kernel, 3, epsilon=0.5, mm_thresh=9, kmap_mode="grid").F, layer(x).F)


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
