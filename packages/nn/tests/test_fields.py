"""Fields and interpolation."""

import itertools

import pytest
import torch

from hypervox import nn
from packages.nn.tests import oracle
from packages.nn.tests.oracle import assert_same_function, random_sparse, sparse, table

Mode = nn.SparseTensorQuantizationMode


def random_points(dimension, rows=40, step=1):
    points = (torch.rand(rows, 1 + dimension, dtype=torch.float64) * 2 - 1) * oracle.SPAN[dimension] * step
    points[:, 0] = torch.randint(3, (rows,))
    return points


def tent_weights(points, cells, step):
    """The `(points, cells)` matrix of multilinear interpolation."""
    tents = (1 - (points[:, None, 1:] - cells[:, 1:]).abs() / step).clamp(min=0).prod(2)
    return tents * (points[:, None, 0] == cells[:, 0])


@pytest.mark.parametrize("step", [1, 3, 4])
@pytest.mark.parametrize("dimension", [1, 2, 3, 4])
def test_interpolation(dimension, step):
    x, points = random_sparse(dimension, step=step), random_points(dimension, step=step).requires_grad_()
    out, (rows, queries), weights = nn.Interpolation(True, True)(x, points)
    matrix = tent_weights(points, x.C, step)
    assert_same_function(out, matrix @ x.F, x.F, points)
    torch.testing.assert_close(torch.zeros_like(matrix).index_put((queries, rows), weights), matrix)
    assert torch.equal(nn.Interpolation(return_weights=True)(x, points)[1], weights)
    assert torch.equal(nn.Interpolation(return_kernel_map=True)(x, points)[1][0], rows)


def test_interpolation_is_exact_far_from_the_origin():
    far = 2**30
    x = sparse({(0, far): 1, (0, far + 4): 5}, tensor_stride=4)
    assert x.features_at_coordinates(torch.tensor([[0, far + 1]])).tolist() == [[2]]
    assert x.features_at_coordinates(torch.tensor([[0, far + 0.5]], dtype=torch.float64)).tolist() == [[1.5]]


@pytest.mark.parametrize("dimension", [1, 2, 3, 4])
def test_splat(dimension):
    points, features = random_points(dimension).requires_grad_(), torch.randn(40, 2).double().requires_grad_()
    field = nn.TensorField(features, points)
    out = field.splat()
    matrix = tent_weights(points, out.C, 1)
    torch.testing.assert_close(matrix.sum(1), torch.ones(40).double())
    assert_same_function(out.F, matrix.T @ features, features, points)
    assert_same_function(out.interpolate(field).F, matrix @ out.F, features)


def test_a_cached_interpolation_map_serves_each_type_and_mode():
    x, points = random_sparse(2, step=2), random_points(2)
    field = nn.TensorField(torch.ones(40, 1), points, coordinate_manager=x.coordinate_manager)
    expected = tent_weights(points, x.C, 2) @ x.F
    with torch.inference_mode():
        torch.testing.assert_close(x.to(torch.float32).interpolate(field).F, expected.float())
    for _ in range(2):
        assert_same_function(x.interpolate(field).F, expected, x.F)


REDUCTIONS = {
    Mode.RANDOM_SUBSAMPLE: lambda rows: rows[0],
    Mode.UNWEIGHTED_AVERAGE: lambda rows: rows.mean(0),
    Mode.UNWEIGHTED_SUM: lambda rows: rows.sum(0),
    Mode.MAX_POOL: lambda rows: rows.amax(0),
}


@pytest.mark.parametrize(("mode", "step"), list(itertools.product(REDUCTIONS, [1, 3])))
@pytest.mark.parametrize("dimension", [1, 2, 3, 4])
def test_merging_and_slicing(dimension, mode, step):
    points, features = random_points(dimension, 90), torch.randn(90, 2).double().requires_grad_()
    steps = torch.tensor([1] + [step] * dimension)
    cells = list(map(tuple, ((points / steps).floor() * steps).int().tolist()))
    distinct = list(dict.fromkeys(cells))
    expected = torch.stack([REDUCTIONS[mode](features[[cell == one for cell in cells]]) for one in distinct])
    places = [distinct.index(cell) for cell in cells]
    field = nn.TensorField(features, points, quantization_mode=mode)
    direct = nn.SparseTensor(features, torch.tensor(cells), step, quantization_mode=mode)
    for out, source in ((field.sparse(step), field), (direct, direct)):
        assert list(map(tuple, out.C.tolist())) == distinct
        assert_same_function(out.F, expected, features)
        assert_same_function(out.slice(source).F, expected[places], features)
    assert field.inverse_mapping(field.sparse(step).coordinate_map_key).tolist() == places
    assert_same_function(direct.cat_slice(field).F, torch.cat([expected[places], features], 1), features)


@pytest.mark.parametrize("mode", REDUCTIONS)
def test_cells_and_points_that_miss_each_other(mode):
    field = nn.TensorField(torch.tensor([[1.0], [2.0]]), torch.tensor([[0, 0.5], [0, 3.5]]), quantization_mode=mode)
    other = sparse({(0, 9): 5, (0, 3): 7}, coordinate_manager=field.coordinate_manager)
    assert table(field.sparse(coordinate_map_key=other.coordinate_map_key)) == {(0, 9): 0, (0, 3): 2}
    assert other.slice(field).F.tolist() == [[0], [7]]


def test_slicing_a_global_result_broadcasts_it():
    field = nn.TensorField(torch.tensor([[1.0], [3.0], [8.0]]), torch.tensor([[0, -0.5], [0, 3.5], [0.9999999, 1]]))
    assert nn.GlobalPooling()(field).slice(field).F.tolist() == [[2], [2], [8]]


def test_a_field_keeps_its_own_copy_of_the_points():
    points = torch.tensor([[0, 0.5]])
    field = nn.TensorField(torch.ones(1, 1), points)
    points[0, 1] = field.C[0, 1] = 7
    assert (2 * field).C.tolist() == [[0, 0.5]] and field.sparse().C.tolist() == [[0, 0]]


def test_fields_on_different_points_do_not_combine():
    a, b = (nn.TensorField(torch.ones(1, 1), torch.tensor([[0, place]])) for place in (0.25, 0.5))
    with pytest.raises(ValueError, match="different points"):
        a + b
    with pytest.raises(TypeError, match="takes a TensorField"):
        nn.cat(a, a.sparse())
    with pytest.raises(ValueError, match="NaN"):
        a.sparse().features_at_coordinates(torch.tensor([[0, torch.nan]]))
