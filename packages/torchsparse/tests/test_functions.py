"""The functions, and the original's slips, against brute force."""

import numpy as np
import pytest
import torch

import torchsparse
import torchsparse.nn as spnn
import torchsparse.nn.functional as F
from packages.torchsparse.tests.programs import NEW, SPACE, columns, scan
from torchsparse import SparseTensor
from torchsparse.utils.quantize import sparse_quantize

only_new = pytest.mark.skipif(not NEW, reason="1.4 has no such thing")


def test_queries_find_the_first_match_of_any_int64():
    references = torch.tensor([2**63 - 1, -(2**63), 0, 2**32, 0, -1, 2**31])
    queries = torch.cat([references, torch.tensor([1, 2**33, -2])]).view(2, 5)
    assert F.sphashquery(queries, references).tolist() == [[0, 1, 2, 3, 2], [5, 6, -1, -1, -1]]
    assert F.sphashquery(queries, references[:0]).eq(-1).all()
    assert F.sphashquery(queries[:0], references).shape == (0, 5)


def test_a_table_of_hashes():
    table = torchsparse.backend.GPUHashTable(8)
    with pytest.raises(ValueError, match="nothing has been inserted"):
        table.lookup_vals(torch.tensor([7]))
    table.insert_vals(torch.tensor([7, 9]))
    table.insert_vals(torch.tensor([9]))
    assert table.lookup_vals(torch.tensor([9, 8, 7])).tolist() == [1, 0, 1] + [0] * 125


def test_voxelize_skips_absent_voxels_and_divides_by_the_given_counts():
    feats, owners = torch.tensor([[1.0], [2], [4], [8]]), torch.tensor([0, -1, 0, 2])
    assert F.spvoxelize(feats, owners, torch.tensor([2, 0, 4])).tolist() == [[2.5], [0], [2]]
    many = torch.full((100, 1), 1000.0).half()
    assert F.spvoxelize(many, torch.zeros(100).int(), torch.tensor([100])).tolist() == [[1000]]


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: F.spcount(rows, 2),
        lambda rows: F.spvoxelize(torch.ones(1, 1), rows, torch.ones(2)),
        lambda rows: F.spdevoxelize(torch.ones(2, 1), rows.expand(1, 8), torch.ones(1, 8)),
    ],
)
def test_a_voxel_beyond_the_last_is_refused(call):
    with pytest.raises((ValueError, IndexError, RuntimeError)):
        call(torch.tensor([2]))


def test_quantize_divides_in_float64_and_takes_no_points():
    points = np.float32([[0, 0, 0], [0.5, 0.7, 1]])
    assert sparse_quantize(points, 0.1).tolist() == np.floor(points / np.array([0.1] * 3)).tolist()
    assert [len(part) for part in sparse_quantize(points[:0], return_index=True, return_inverse=True)] == [0, 0, 0]


def test_crop_takes_the_spatial_columns():
    feats, cells = scan()
    inside = ((cells[:, SPACE] >= 2) & (cells[:, SPACE] < 5)).all(1)
    out = F.spcrop(SparseTensor(feats, cells), (2, 2, 2), (5, 5, 5))
    assert torch.equal(out.C, cells[inside]) and torch.equal(out.F, feats[inside])


def test_pools_keep_a_row_for_a_sample_with_none():
    x = SparseTensor(torch.tensor([[-1.0], [-3], [5]]), columns([[2, 0, 0, 0], [2, 1, 0, 0], [0, 0, 0, 0]]))
    assert (F.global_avg_pool(x).tolist(), F.global_max_pool(x).tolist()) == ([[5], [0], [-2]], [[5], [0], [-1]])


def test_a_new_kernel_on_the_input_of_a_strided_layer():
    x, wide = SparseTensor(*scan()), spnn.Conv3d(3, 2, 5)
    spnn.Conv3d(3, 2, 2, 2)(x)
    torch.testing.assert_close(wide(x).F, wide(SparseTensor(*scan())).F)


def test_one_tap_with_a_stride_reads_the_cells_on_the_coarse_grid():
    conv, x = spnn.Conv3d(3, 2, 1, 2), SparseTensor(torch.randn(2, 3), columns([[0, 2, 4, 0], [0, 3, 4, 0]]))
    torch.testing.assert_close(conv(x).F, x.F[:1] @ conv.kernel.view(3, 2))


def test_instance_norm_is_torchs_on_an_unbatched_matrix():
    x = SparseTensor(*scan(3))
    torch.testing.assert_close(spnn.InstanceNorm(3)(x).F, torch.nn.InstanceNorm1d(3)(x.F))


@only_new
def test_cat_keeps_the_range():
    x = SparseTensor(*scan(), spatial_range=torch.tensor([2, 6, 6, 6]))
    assert torchsparse.cat([x, x]).dense().shape == (2, 6, 6, 6, 6)


@only_new
def test_negative_cells_are_written_only_if_allowed():
    conv, x = spnn.Conv3d(3, 2, 3, 2, 1), SparseTensor(torch.ones(2, 3), torch.tensor([[0, -4, 0, 0], [0, 2, 0, 0]]))
    assert conv(x).C[:, 1].tolist() == [1]
    torchsparse.tensor.set_allow_negative_coordinates(True)
    try:
        assert conv(x).C[:, 1].tolist() == [-2, 1]
    finally:
        torchsparse.tensor.set_allow_negative_coordinates(False)


@only_new
def test_a_layers_own_config_wins_and_the_setters_warn():
    x = SparseTensor(torch.ones(2, 3), torch.tensor([[0, 1, 1, 1], [0, 2, 1, 1]]))
    with pytest.warns(UserWarning, match="no effect"):
        F.set_kmap_mode("hashmap")
    assert len(spnn.Conv3d(3, 2, 2, 2)(x).C) == 1
    assert len(spnn.Conv3d(3, 2, 2, 2, config={"kmap_mode": "hashmap"})(x).C) == 2
    with pytest.raises(ValueError, match="kmap_mode must be"):
        spnn.Conv3d(3, 2, config={"kmap_mode": "grid"})(x)


@only_new
def test_half_features_meet_float_weights():
    conv, x = spnn.Conv3d(3, 2, bias=True), SparseTensor(*scan())
    torch.testing.assert_close(conv(x).F.half(), conv(x.half()).F, atol=0.01, rtol=0.01)
