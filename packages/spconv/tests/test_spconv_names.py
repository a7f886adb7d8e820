"""Less common names and uses that run on spconv itself."""

import pytest
import torch

import spconv
import spconv.pytorch as sp
from hypervox.nn import fuse
from packages.spconv.tests.oracle import SHAPE, sparse
from spconv.__version__ import __version__
from spconv.cppconstants import CPU_ONLY_BUILD
from spconv.pytorch.conv import SparseConvTensor, SparseModule, expand_nd
from spconv.pytorch.core import scatter_nd
from spconv.pytorch.spatial import RemoveDuplicate


def test_names_are_where_spconv_has_them():
    assert spconv.__version__ == __version__ == "2.3.8" and not CPU_ONLY_BUILD
    assert (SparseConvTensor, SparseModule) == (sp.SparseConvTensor, sp.SparseModule)
    assert expand_nd(2, 3) == [3, 3] and expand_nd(2, (1, 2)) == [1, 2]


def test_scatter_nd_makes_the_dense_array():
    x = sparse()
    assert torch.equal(scatter_nd(x.indices, x.features, [2, *SHAPE, 3]), x.dense(channels_first=False))


def test_remove_duplicate_keeps_first_rows():
    x = sparse(repeats=9)
    cells = x.indices.tolist()
    firsts = [row for row, cell in enumerate(cells) if cells.index(cell) == row]
    found = RemoveDuplicate()(x)
    assert torch.equal(found.indices, x.indices[firsts]) and torch.equal(found.features, x.features[firsts])


def test_sizes_may_be_whole_floats():
    layer = sp.SparseConv3d(2, 2, [3.0, 3.0, 3.0], padding=3 / 3)
    assert repr((layer.kernel_size, layer.padding)) == "([3, 3, 3], [1, 1, 1])"
    with pytest.raises(ValueError, match="padding must be integers"):
        sp.SparseConv3d(2, 2, 3, padding=3 / 2)


def test_an_overridden_conv_forward_runs_even_when_fused():
    class Doubled(sp.SubMConv3d):
        def _conv_forward(self, training, input, weight, *rest, **options):
            return super()._conv_forward(training, input, 2 * weight, *rest, **options)

    x, layer, plain = sparse(), Doubled(3, 2, 3, bias=False).double(), sp.SubMConv3d(3, 2, 3, bias=False).double()
    plain.load_state_dict(layer.state_dict())
    model = sp.SparseSequential(layer, torch.nn.ReLU())
    for found in (model(x), fuse(model)(x)):
        torch.testing.assert_close(found.features, 2 * plain(x).features.relu())


def test_tables_of_classes_and_constants():
    assert len(sp.conv.DEFAULT_SPARSE_CONV_TYPES) == 16 and sp.SubMConv4d in sp.conv.DEFAULT_SPARSE_CONV_TYPES
    assert {sp.SparseMaxPool, sp.SparseAvgPool2d} < sp.pool.ALL_POOL_LAYERS
    assert torch.__version__.startswith(".".join(map(str, sp.constants.PYTORCH_VERSION)))


def test_the_base_of_the_global_pools_takes_the_reduction():
    x = sparse()
    samples = [x.features[x.indices[:, 0] == sample] for sample in range(2)]
    for is_mean, reduce in ((True, torch.mean), (False, torch.amax)):
        expected = torch.stack([reduce(rows, 0) for rows in samples])
        torch.testing.assert_close(sp.pool.SparseGlobalMaxOrAvgPool(is_mean)(x), expected)


def test_a_subclass_keeps_the_dimension_of_its_base():
    class Own(sp.SubMConv2d):
        pass

    assert Own(1, 2, 3).weight.shape == (2, 3, 3, 1)


def test_a_voxelizer_of_fixed_dimension_has_its_grid_and_refuses_another():
    voxelizer = spconv.utils.Point2VoxelCPU2d([1, 2], [0, 0, 4, 4], 3, 10, 5)
    assert (voxelizer.grid_size, voxelizer.vsize) == ([2, 4], [2, 1])
    with pytest.raises(ValueError, match="needs 3 voxel sizes"):
        spconv.utils.Point2VoxelCPU3d([1, 2], [0, 0, 4, 4], 3, 10, 5)
