"""Quantization, collation, initialisation and summaries."""

import numpy as np
import pytest
import torch

import MinkowskiEngine as ME
from MinkowskiEngine.utils.quantization import quantize, quantize_label
from MinkowskiEngineBackend import _C

POINTS = np.array([[0.1], [0.2], [1.5], [-0.5], [-0.7]])


@pytest.mark.parametrize("column", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float16", "float64", "bool"])
@pytest.mark.parametrize("wrap_labels", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("wrap_points", [np.asarray, torch.from_numpy])
def test_labels_of_any_type(wrap_points, wrap_labels, dtype, column):
    points, labels = wrap_points(POINTS), wrap_labels(np.array([1, 1, 0, 0, 1], dtype))
    cells, merged = ME.utils.sparse_quantize(points, labels=labels[:, None] if column else labels)
    assert (type(cells), type(merged)) == (type(points), type(labels))
    assert cells.tolist() == [[0], [1], [-1]] and merged.tolist() == [1, 0, -100]


def test_maps():
    index, inverse = ME.utils.sparse_quantize(POINTS, return_inverse=True, return_maps_only=True)
    cells, expected = np.floor(POINTS).astype(np.int32), [[0, 2, 3], [0, 0, 1, 2, 2]]
    for found in ((index, inverse), quantize(cells), ME.utils.unique_coordinate_map(torch.from_numpy(cells))):
        assert [part.tolist() for part in found] == expected
    assert [part.tolist() for part in quantize_label(cells, np.arange(5), 9)] == [*expected, [9, 2, 9]]


def test_no_points():
    cells, features, labels = ME.utils.sparse_quantize(POINTS[:0], POINTS[:0], POINTS[:0])
    assert (cells.shape, features.shape, labels.shape) == ((0, 1), (0, 1), (0,))
    assert ME.utils.ravel_hash_vec(cells).shape == ME.utils.fnv_hash_vec(cells).shape == (0,)


def test_ravel_keys_do_not_wrap_round():
    assert ME.utils.ravel_hash_vec(np.array([[-(2**31)], [2**31 - 1]], np.int32)).tolist() == [0, 2**32 - 1]
    with pytest.raises(ValueError, match="too many cells"):
        ME.utils.ravel_hash_vec(np.array([[0] * 3, [2**30] * 3]))


def test_collation(caplog):
    samples = [(POINTS, POINTS[::-1], 7), (POINTS[:0], POINTS[:0], 8), (torch.ones(1, 1), torch.ones(1, 1), 9)]
    cells, features, labels = ME.utils.batch_sparse_collate(samples)
    assert cells.tolist() == [[0, 0], [0, 0], [0, 1], [0, -1], [0, -1], [2, 1]] and cells.dtype == torch.int32
    assert features[:, 0].tolist() == [-0.7, -0.5, 1.5, 0.2, 0.1, 1] and labels == [7, 8, 9]
    assert ME.utils.SparseCollation(2)(samples)[2] == [7] and "kept 1 of 3" in caplog.text
    assert len(ME.utils.SparseCollation()([sample[:2] for sample in samples])) == 2
    with pytest.raises(ValueError, match="sample 0 has 5 rows of coordinates but 1"):
        ME.utils.sparse_collate([POINTS, POINTS[:1]], [POINTS[:1], POINTS])


@pytest.mark.parametrize(
    ("shape", "mode", "fan"),
    [((27, 20, 80), "fan_in", 540), ((27, 20, 80), "fan_out", 2160), ((100, 400), "fan_in", 400)],
)
def test_kaiming_normal(shape, mode, fan):
    torch.manual_seed(0)
    kernel = ME.utils.kaiming_normal_(torch.nn.Parameter(torch.empty(shape)), mode=mode, nonlinearity="relu")
    assert kernel.std().item() == pytest.approx((2 / fan) ** 0.5, rel=0.02)


def test_summary_counts_each_parameter_once_and_changes_nothing(capsys):
    net = torch.nn.Sequential(ME.MinkowskiConvolution(1, 4, 3, dimension=1), ME.MinkowskiBatchNorm(4))
    net[0].requires_grad_(False)
    assert ME.utils.summary(net, ME.SparseTensor(torch.ones(2, 1), torch.tensor([[0, 0], [0, 1]]))) == (20, 8)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert lines[1:3] == [["MinkowskiConvolution", "[2,", "4]", "12"], ["MinkowskiBatchNorm", "[2,", "4]", "8"]]
    assert net[1].bn.training and net[1].bn.num_batches_tracked == 0 and not net[0]._forward_hooks


def test_gradcheck_finds_a_wrong_derivative():
    wrong = lambda x: x * x.detach()  # noqa: E731
    assert not ME.utils.gradcheck.gradcheck(wrong, torch.ones(2).double().requires_grad_(), raise_exception=False)


@pytest.mark.parametrize(("suffix", "container"), [("np", np.array), ("th", torch.tensor)])
def test_the_backend_quantizes(suffix, container):
    cells, labels = container([[0, 1], [5, 5], [0, 1], [5, 5]]), container([3, 4, 3, 2])
    plain = getattr(_C, f"quantize_{suffix}")(cells)
    labelled = getattr(_C, f"quantize_label_{suffix}")(cells, labels, 255)
    assert [part.tolist() for part in (*plain, *labelled)] == [[0, 1], [0, 1, 0, 1]] * 2 + [[3, 255]]
    assert all(type(part) is type(cells) for part in (*plain, *labelled))
