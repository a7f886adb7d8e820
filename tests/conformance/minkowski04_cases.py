"""Programs written for MinkowskiEngine 0.4. `test_minkowski04.py` runs them where a stand-in has chosen it."""

import copy
import inspect
import pickle
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
import torch

import MinkowskiEngine as ME
from hypervox import nn
from MinkowskiEngine.modules.resnet_block import BasicBlock

ROWS = [line.split() for line in Path(__file__).with_name("minkowski04_api.txt").read_text().splitlines()[1:]]
CUBE, CROSS = ME.RegionType.HYPERCUBE, ME.RegionType.HYPERCROSS


def line(*rows, **options):
    """A tensor of one axis, from (sample, cell, value) rows."""
    table = torch.tensor(rows)
    return ME.SparseTensor(table[:, 2:].float(), coords=table[:, :2].int(), **options)


def lists(parts):
    return [part.tolist() for part in parts]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_name(row):
    found, expected = attrgetter(row[0])(ME), row[1:]
    parameters = [name for name in inspect.signature(found).parameters if name != "self"] if expected else []
    assert parameters[: len(expected)] == expected


def test_version():
    assert ME.__version__ == "0.4.3"


@pytest.mark.parametrize("container", [np.array, torch.tensor])
def test_sparse_quantize(container):
    points, labels = container([[0.1], [2.5], [0.2], [2.6]]), container([1, 2, 1, 3])
    quantize = ME.utils.sparse_quantize
    index = quantize(points, return_index=True)
    assert type(index) is type(points) and index.tolist() == [0, 1]
    assert lists(quantize(points, return_index=True, return_inverse=True)) == [[0, 1], [0, 1, 0, 1]]
    assert lists(quantize(points, points, labels, 9, return_index=True)) == [[0, 1], [1, 9]]
    assert lists(quantize(points, feats=labels[:, None], labels=labels)) == [[[0], [2]], [[1], [2]], [1, -100]]
    assert quantize(coords=points, quantization_size=2).tolist() == [[0], [1]]


def test_dense_starts_at_the_least_cell():
    x = ME.MinkowskiReLU()(line([0, -4, 1], [1, 0, 2], tensor_stride=2))
    assert lists(x.dense()) == [[[[1, 0, 0]], [[0, 0, 2]]], [[-2]], [2]]
    array, corner, _ = x.dense(torch.IntTensor([-6]), torch.IntTensor([0]), contract_coords=False)
    assert array[:, 0].nonzero().tolist() == [[0, 2], [1, 6]] and array.shape == (2, 1, 7) and corner.tolist() == [[-6]]
    assert ME.MinkowskiPruning()(x, torch.tensor([True, False])).dense()[0].tolist() == [[[1]], [[0]]]


def test_tensor_methods():
    x = line([0, 3, 1], [0, 3, 5], [0, 7, 2], quantization_mode=ME.SparseTensorQuantizationMode.UNWEIGHTED_AVERAGE)
    out = ME.SparseTensor(x.feats * 2, x.coords, x.coords_key, x.coords_man) + x
    assert isinstance(out, ME.SparseTensor) and isinstance(out.coords_key, ME.CoordsKey)
    assert out.slice(x).tolist() == [[9], [9], [6]]
    assert lists(out.features_at_coords(torch.IntTensor([[0, 7], [0, 8], [0, 7]]))) == [[[6], [0], [6]], [0, 2]]
    assert out.to(torch.float64) is out and out.cpu() is out and out.dtype == torch.float64
    assert pickle.loads(pickle.dumps(out)).coords_man.get_batch_indices() == {0}


def test_a_decoder_from_a_pooled_code():
    code = ME.MinkowskiGlobalPooling(average=False)(line([0, 3, 1], [0, 5, 2], [1, 0, 4]))
    code.set_tensor_stride(4)
    up = ME.MinkowskiConvolutionTranspose(1, 1, 2, 2, 1, True, None, True, 1)
    up.load_state_dict({"kernel": torch.tensor([[[1.0]], [[10.0]]]), "bias": torch.ones(1, 1)})
    out = up(code)
    assert lists([out.coords, out.feats[:, 0]]) == [[[0, 0], [0, 2], [1, 0], [1, 2]], [4, 31, 5, 41]]
    assert up(code, coords=torch.IntTensor([[1, 2]])).F.tolist() == [[41]]


def test_hybrid_kernels_of_even_size():
    shape = ME.KernelGenerator([4, 2], 1, 1, False, ME.RegionType.HYBRID, None, [CUBE, CROSS], 2)
    assert shape.geometry.offsets == ((0, 0), (-1, 0), (1, 0), (2, 0), (0, 1))
    layer = ME.MinkowskiConvolution(1, 1, [4, 2], stride=2, kernel_generator=shape, dimension=2)
    assert layer.kernel.shape == (5, 1, 1) and layer.stride.tolist() == [2, 2] and not layer.has_bias


def test_manager():
    x = line([0, 0, 1], [2, 5, 1], [0, 1, 1], [0, 2, 1])
    manager, key = x.coords_man, x.coords_key
    coarse = manager.stride(key, 2, force_creation=True)
    assert manager.get_coords(2).tolist() == [[0, 0], [0, 2], [2, 4]] and coarse.getTensorStride() == [2]
    assert (manager.get_batch_size(), manager.get_coords_size_by_coords_key(manager.reduce())) == (2, 2)
    assert lists(manager.get_row_indices_per_batch(key)) == [[0, 2, 3], [1]]
    assert manager.get_row_indices_at(key, 2).tolist() == [1]
    assert [lists(side) for side in manager.get_kernel_map(1, 2, 2, 2)] == [[[0, 3], [2, 1]], [[0, 1], [0, 2]]]
    assert manager.get_mapping_by_tensor_strides(1, 2).tolist() == [0, 2, 0, 1]
    assert manager.permute_label(torch.tensor([2, 1, 2, 0]), 3, 2).tolist() == [2, 0, 1]
    assert manager.get_coords(manager.transposed_stride(coarse, 2, 2, 1))[:, 1].tolist() == [0, 1, 2, 3, 4, 5]
    other, union = ME.CoordsKey(1), ME.CoordsKey(1)
    assert lists(manager.initialize(torch.IntTensor([[0, 9], [0, 9], [0, 1]]), other)) == [[0, 2], [0, 0, 1]]
    assert lists(manager.get_union_map([key, other], union)[1]) == [[0, 1, 2, 3], [4, 2]] and union.isKeySet()
    with pytest.raises(ValueError, match="set_tensor_stride"):
        other.setTensorStride(2)


def test_shared_manager():
    ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode.SHARE_COORDS_MANAGER)
    try:
        assert (line([0, 0, 1]) + line([0, 1, 2], force_creation=True)).dense()[0].tolist() == [[[1, 2]]]
    finally:
        ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode.SEPARATE_COORDS_MANAGER)
        ME.clear_global_coords_man()


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(
            ME.MinkowskiConvolution(1, 3, 3, 2, has_bias=True, dimension=1),
            ME.MinkowskiBatchNorm(3),
            ME.MinkowskiReLU(),
            BasicBlock(3, 3, dimension=1),
            ME.MinkowskiPoolingTranspose(2, 2, 1, None, 1),
        )

    def forward(self, feats, coords):
        return self.layers(ME.SparseTensor(feats, coords)).feats


def test_networks_fuse_compile_and_export(monkeypatch):
    torch.manual_seed(0)
    model, rows = Network().eval(), torch.export.Dim("rows")
    assert sum(isinstance(layer, ME.MinkowskiConvolution) for layer in copy.deepcopy(model).modules()) == 3
    scans = [(torch.randn(count, 1), torch.randint(30, (count, 2)).int()) for count in (20, 50)]
    expected, fused = model(*scans[1]), nn.fuse(model)
    monkeypatch.delattr("hypervox.kernels.batch_norm")  # No norm may be left to run.
    program = torch.export.export(fused, scans[0], dynamic_shapes=({0: rows}, {0: rows})).module()
    for variant in (fused, program, torch.compile(fused, fullgraph=True, dynamic=True, backend="aot_eager")):
        torch.testing.assert_close(variant(*scans[1]), expected)
