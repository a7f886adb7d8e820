"""Arithmetic, views, conversions and copies of sparse tensors."""

import copy
import operator
import pickle

import numpy as np
import pytest
import torch

from hypervox import nn
from packages.nn.tests.oracle import assert_same_function, cell_set, grid, random_sparse, read, sparse, table

Mode = nn.SparseTensorQuantizationMode


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.iadd, operator.imul])
@pytest.mark.parametrize("dimension", [1, 2, 3, 4])
def test_arithmetic_on_different_cells(dimension, operation):
    a = random_sparse(dimension)
    b = random_sparse(dimension, coordinate_manager=a.coordinate_manager)
    out = operation(a, b)
    assert cell_set(out.C) == cell_set(a.C) | cell_set(b.C) and len(out) == len(cell_set(out.C))
    assert_same_function(out.F, read(operation(grid(a).clone(), grid(b)), out.C), a.F, b.F)
    assert_same_function(nn.Union()(a, b, a).F, read(2 * grid(a) + grid(b), out.C), a.F, b.F)


def test_arithmetic_with_numbers_and_torch_tensors():
    x = sparse({(0, 0): 2, (0, 1): 4})
    out = (1 - x) * torch.tensor([2.0]) + 8 / x + np.float32(3) * x**2 - (-x) / x
    assert out.F.tolist() == [[15], [45]] and sum([x, x]).F.tolist() == [[4], [8]]
    same = x
    x += x
    x /= 2
    assert same.F.tolist() == [[4], [8]] and x.F.tolist() == [[2], [4]]
    with pytest.raises(TypeError):
        x + "text"


def test_sets_with_the_same_cells_count_as_one():
    a = sparse({(0, 0): 1, (0, 5): 2})
    b = sparse({(0, 5): 20, (0, 0): 10}, coordinate_manager=a.coordinate_manager)
    assert nn.cat(a, b).F.tolist() == [[1, 10], [2, 20]] and nn.functional.var([a, b]).F.tolist() == [[20.25], [81]]
    assert (a + b).coordinate_map_key == a.coordinate_map_key and (a + b).F.tolist() == [[11], [22]]
    assert nn.functional.l1_loss(a, b) == 13.5


def test_samples():
    x = sparse({(2, 4): 1, (0, 5): 2, (2, 6): 3})
    cells, features = x.decomposed_coordinates_and_features
    assert [part.tolist() for part in cells] == [[[5]], [], [[4], [6]]]
    assert [part.tolist() for part in features] == [[[2]], [], [[1], [3]]]
    assert [rows.tolist() for rows in x.decomposition_permutations] == [[1], [], [0, 2]]
    assert x.features_at(2).tolist() == [[1], [3]] and x.coordinates_at(7).shape == (0, 1)


@pytest.mark.parametrize("dimension", [1, 2, 3, 4])
def test_dense_and_coo_agree_and_return(dimension):
    x = random_sparse(dimension, step=2)
    coo, low, stride = x.sparse()
    dense, corner, _ = x.dense(min_coordinate=low * stride)
    assert_same_function(dense, coo.to_dense().movedim(-1, 1), x.F)
    back = nn.to_sparse(dense)
    places = torch.cat([back.C[:, :1], back.C[:, 1:] * 2 + corner], 1)
    assert len(back) == len(x)
    assert_same_function(back.F, read(grid(x, 2), places, 2), x.F)
    assert torch.equal(nn.ToDenseTensor(dense.shape)(nn.ToSparseTensor(remove_zeros=False)(dense)), dense)


def test_coo_in_a_given_box():
    coo, corner, _ = sparse({(1, 2): 7}, tensor_stride=2).sparse(torch.IntTensor([-2]), torch.IntTensor([4]))
    assert coo.to_dense()[..., 0].tolist() == [[0, 0, 0, 0], [0, 0, 7, 0]] and corner.tolist() == [[-1]]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))])
def test_copies_keep_their_relations(duplicate):
    field = nn.TensorField(torch.tensor([[1.0], [3.0], [8.0]]), torch.tensor([[0, 0.1], [0, 1.7], [1, 2.5]]))
    field, coarse = duplicate((field, nn.SumPooling(2, 2, dimension=1)(field.sparse())))
    fine = nn.PoolingTranspose(2, 2, dimension=1)(coarse)
    assert (fine + field.sparse()).slice(field).F.tolist() == [[5], [7], [16]]


@pytest.mark.parametrize("name", ["float", "double", "half", "bfloat16", "detach", "clone", "cpu"])
@pytest.mark.parametrize("kind", [nn.SparseTensor, nn.TensorField])
def test_conversions_do_what_torch_does_and_leave_the_tensor_alone(kind, name):
    x = kind(torch.ones(3, 1, dtype=torch.float64, requires_grad=True) * 2, torch.tensor([[0, 4], [0, 1], [0, 4]]))
    features = x.F
    converted = getattr(x, name)()
    expected = getattr(features, name)()
    assert converted is not x and x.F is features and converted.sites is x.sites
    assert (converted.dtype, converted.requires_grad) == (expected.dtype, expected.requires_grad)
    assert (converted.F.data_ptr() == features.data_ptr()) == (expected.data_ptr() == features.data_ptr())
    assert kind is nn.TensorField or converted.inverse_mapping.tolist() == [0, 1, 0]


def test_a_commitment_loss_trains_the_encoder():
    encoder = nn.Linear(1, 1)
    code = torch.zeros(1, requires_grad=True)
    z = encoder(sparse({(0, 0): 1}))
    ((z.detach().F - code).square().sum() + (z.F - code.detach()).square().sum()).backward()
    torch.testing.assert_close([encoder.linear.bias.grad, code.grad], [2 * z.F[0], -2 * z.F[0]])


def test_tensors_that_were_built_apart_combine():
    a = sparse({(0, 0): 1, (0, 5): 2})
    b = sparse({(0, 5): 20, (0, 0): 10})
    c = sparse({(0, 4): 300, (1, 0): 400})
    assert nn.cat(a, b).F.tolist() == [[1, 10], [2, 20]] and nn.functional.l1_loss(a, b) == 13.5
    assert table(a + c) == table(nn.Union()(a, c)) == {(0, 0): 1, (0, 5): 2, (0, 4): 300, (1, 0): 400}
    assert table(nn.GlobalSumPooling()(a + c)) == {(0, 0): 303, (1, 0): 400}
    for target in (c, c.cells, c.coordinate_map_key, c.C):
        assert table(nn.SumPooling(3, dimension=1)(a, target)) == {(0, 4): 2, (1, 0): 0}
    assert table(nn.BroadcastAddition()(a, nn.GlobalSumPooling()(c))) == {(0, 0): 301, (0, 5): 302}


def test_a_target_from_elsewhere_leaves_no_trace():
    coarse = sparse({(0, 0): 1}, tensor_stride=2)
    up = nn.PoolingTranspose(2, 2, dimension=1)
    assert table(up(coarse, sparse({(0, 1): 0}))) == {(0, 1): 1}
    assert table(up(coarse)) == {(0, 0): 1, (0, 1): 1}


def test_a_tensor_is_features_on_cells():
    coarse = nn.SumPooling(2, 2, dimension=1)(sparse({(0, 0): 1, (0, 3): 2}))
    again = nn.SparseTensor(-coarse.F, coarse.cells)
    del coarse
    assert again.tensor_stride == [2] and table(nn.Upsample(2, dimension=1)(again)) == {(0, 0): -1, (0, 3): -2}


def test_tensors_that_move_together_stay_related():
    field = nn.TensorField(torch.ones(3, 1), torch.tensor([[0, 0.1], [0, 1.7], [1, 2.5]]))
    fine = field.sparse()
    device = "cuda" if torch.cuda.is_available() else "meta"
    moved = [x.to(device) for x in (nn.SumPooling(2, 2, dimension=1)(fine), fine, field)]
    assert {x.C.device.type for x in moved} == {device} and fine.C.is_cpu
    assert moved[0].coordinate_manager is moved[1].coordinate_manager is moved[2].coordinate_manager
    assert moved[0].cells.finer((1,)) is moved[1].cells is moved[2].points.voxels()
    assert (moved[1] + fine.to(device)).shape == (3, 1)


def test_shared_operation_mode():
    nn.set_sparse_tensor_operation_mode(nn.SparseTensorOperationMode.SHARE_COORDINATE_MANAGER)
    try:
        a, b = sparse({(0, 0): 1}), sparse({(0, 1): 2})
        assert table(a + b) == {(0, 0): 1, (0, 1): 2} and nn.global_coordinate_manager() is a.coordinate_manager
        nn.clear_global_coordinate_manager()
        assert sparse({(0, 0): 1}).coordinate_manager is not a.coordinate_manager
    finally:
        nn.set_sparse_tensor_operation_mode(nn.SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER)
        nn.clear_global_coordinate_manager()


def test_spmm():
    rows, columns = torch.tensor([3, 0, 3, 3]), torch.tensor([1, 2, 0, 1])
    values, matrix = (torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in (4, (3, 2)))
    expected = torch.zeros(5, 3).double().index_put((rows, columns), values, accumulate=True) @ matrix
    assert_same_function(nn.functional.spmm(rows, columns, values, (5, 3), matrix), expected, values, matrix)
    with pytest.raises(ValueError, match="outside"):
        nn.functional.spmm(rows, columns, values, (3, 3), matrix)


ONE, TWICE = torch.ones(2, 1), torch.zeros(2, 2)


def beside(x, rows, **options):
    return sparse(rows, coordinate_manager=x.coordinate_manager, **options)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: nn.SparseTensor(ONE), ValueError, "give coordinates"),
        (lambda x: nn.SparseTensor(ONE.numpy(), TWICE), TypeError, "features must be a torch.Tensor"),
        (lambda x: nn.SparseTensor(ONE, TWICE.numpy()), TypeError, "coordinates must be a torch.Tensor"),
        (lambda x: nn.SparseTensor(ONE[:, 0], TWICE), ValueError, r"\(rows, channels\)"),
        (lambda x: nn.SparseTensor(ONE, TWICE[:1]), ValueError, "2 rows of features do not match 1"),
        (lambda x: nn.SparseTensor(ONE, TWICE[:, :1]), ValueError, "batch index first"),
        (lambda x: nn.SparseTensor(ONE, TWICE + torch.nan), ValueError, "NaN"),
        (lambda x: nn.SparseTensor(ONE, TWICE.long() + 2**31), ValueError, "int32 range"),
        (lambda x: nn.SparseTensor(ONE, TWICE, quantization_mode=Mode.NO_QUANTIZATION), ValueError, "share a cell"),
        (lambda x: nn.SparseTensor(ONE, TWICE, quantization_mode=Mode(5)), ValueError, "splat"),
        (lambda x: x.with_features(torch.ones(3, 1)), ValueError, "3 rows of features do not match 2"),
        (lambda x: x + sparse({(0, 0, 0): 1}), ValueError, "different dimensions: 1 and 2"),
        (lambda x: nn.cat(x, x.to("meta")), ValueError, "different devices"),
        (lambda x: x.slice(x.F), TypeError, "must be a TensorField"),
        (lambda x: nn.CoordinateManager(), ValueError, "D must be given, but is missing"),
        (lambda x: x + beside(x, {(0, 0): 1}, tensor_stride=2), ValueError, "different strides"),
        (lambda x: nn.cat(x, beside(x, {(0, 0): 1})), ValueError, "of 2 and 1 rows"),
        (lambda x: nn.cat(x, beside(x, {(0, 0): 1, (0, 9): 1})), ValueError, "different coordinates"),
        (lambda x: nn.Union()(x, nn.cat(x, x)), ValueError, "equal numbers of channels"),
        (lambda x: nn.Pruning()(x, torch.tensor([0, 1])), TypeError, "boolean"),
        (lambda x: nn.Pruning()(x, torch.tensor([True])), ValueError, "1 values does not match 2 rows"),
        (lambda x: x.dense((1, 1, 3)), ValueError, "outside the box"),
        (lambda x: x.dense(min_coordinate=1), ValueError, "before the corner"),
        (lambda x: x.sparse(max_coords=2), ValueError, "beyond max_coords"),
        (lambda x: sparse({(0, 0): 1, (0, 1): 2}, tensor_stride=2).dense(), ValueError, "overwrite"),
        (lambda x: sparse({(-1, 0): 1}).decomposed_features, ValueError, "batch indices from 0"),
        (lambda x: nn.to_sparse(torch.ones(1, 1, 1), "XBC"), ValueError, "B first"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(sparse({(0, 0): 1, (0, 3): 2}))
