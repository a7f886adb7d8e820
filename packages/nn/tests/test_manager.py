"""The manager's maps, and how long its sets live."""

import gc

import pytest
import torch

from hypervox import nn
from packages.nn.tests.oracle import cell_set, cube, random_sparse, sparse, table


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def held():
    """The numbers of living sets and of living tensors."""
    kinds = [type(item) for item in gc.get_objects()]
    return kinds.count(nn.topology.Cells), kinds.count(torch.Tensor)


def test_loops_with_a_shared_manager_leave_nothing_behind(no_collector):
    total = random_sparse(2).detach()
    manager, anchor = total.coordinate_manager, total
    down = nn.Convolution(2, 2, 2, 2, dimension=2).double()
    up = nn.GenerativeConvolutionTranspose(2, 2, 2, 2, dimension=2).double()

    def step(total):
        field = nn.TensorField(torch.randn(9, 2).double(), torch.rand(9, 3) * 3, coordinate_manager=manager)
        x = up(down(field.sparse() + anchor))
        x = nn.InstanceNorm(2).double()(nn.Pruning()(x, x.F[:, 0] > 0))
        x.slice(field).F.sum().backward()
        return total + x.detach() - anchor

    counts = []
    for _ in range(2):
        for _ in range(20):
            total = step(total)
        counts.append(held())
    assert counts[0] == counts[1]


def test_repeating_an_operation_reuses_its_set():
    x = random_sparse(2)
    other = random_sparse(2, coordinate_manager=x.coordinate_manager)
    half, quarter = (nn.MaxPooling(size, size, dimension=2) for size in (2, 4))
    twice, union = half(half(other)), x + other
    assert twice.coordinate_map_key == quarter(other).coordinate_map_key != quarter(x).coordinate_map_key
    assert union.coordinate_map_key == (x - other).coordinate_map_key


def test_transposing_returns_to_the_set_that_was_strided():
    first = sparse({(0, 0): 1})
    second = sparse({(0, 4): 1, (0, 5): 2, (0, 8): -1}, coordinate_manager=first.coordinate_manager)
    coarse, up = nn.SumPooling(2, 2, dimension=1)(second), nn.PoolingTranspose(2, 2, dimension=1)
    del second
    assert table(up(nn.Pruning()(coarse, coarse.F[:, 0] > 0))) == {(0, 4): 3, (0, 5): 3, (0, 8): 0}
    stranger = sparse({(0, 0): 7}, tensor_stride=2, coordinate_manager=first.coordinate_manager)
    assert table(up(stranger)) == {(0, 0): 7}


def test_maps_made_in_inference_mode_do_not_block_training():
    x = random_sparse(2)
    net = torch.nn.Sequential(
        nn.MaxPooling(3, dimension=2), nn.AvgPooling(2, 2, dimension=2), nn.Convolution(2, 2, 3, 2, dimension=2)
    )
    net = net.append(nn.InstanceNorm(2)).double()
    with torch.inference_mode():
        expected = net(x).F
    out = net(x).F
    out.square().sum().backward()
    assert torch.equal(out, expected) and x.F.grad.any()


@pytest.mark.parametrize("transposed", [False, True])
def test_kernel_map(transposed):
    x = random_sparse(2, step=2)
    manager, fine = x.coordinate_manager, x.coordinate_map_key
    coarse = manager.stride(fine, 2)
    cells = manager.get_coordinates(4)
    found = manager.kernel_map(*(coarse, fine)[:: 1 if transposed else -1], 2, 3, is_transpose=transposed)
    for k, offset in enumerate(cube([3, 3])):
        joined = (x.C[:, None] == cells + 2 * torch.tensor([0, *offset])).all(2)
        assert cell_set(found[k].T) == cell_set((joined.T if transposed else joined).nonzero())


def test_editing_what_the_manager_returns_harms_nothing():
    field = nn.TensorField(torch.ones(3, 1), torch.tensor([[0, 0.5], [0, 1.5], [1, 2.5]]))
    x = field.sparse()
    manager, key, points = x.coordinate_manager, x.coordinate_map_key, field.coordinate_field_map_key
    coarse = manager.stride(key, 2)

    def results():
        return [
            manager.get_coordinates(key),
            manager.get_coordinate_field(points),
            *manager.kernel_map(key, key).values(),
            manager.kernel_map(key, coarse, 2, 2, is_pool=True)[0],
            *manager.stride_map(key, coarse),
            *manager.origin_map(key)[1],
            manager.origin_field_map(points)[0],
            *manager.union_map([key, key], nn.CoordinateMapKey(2)),
            *manager.get_field_to_sparse_map(points, key),
            *manager.field_to_sparse_map(points, key),
            field.inverse_mapping(key),
        ]

    expected = [part.clone() for part in results()]
    for part in results():
        part -= 5
    assert all(map(torch.equal, results(), expected))


def test_public_methods():
    manager = nn.CoordinateManager(1)
    points = manager.insert_field(torch.tensor([[2, 4.5], [0, 1.5], [2, 4.25]]), [1])
    key, (index, inverse) = manager.field_to_sparse_insert_and_map(points, 1)
    assert (index.tolist(), inverse.tolist()) == ([0, 1], [0, 1, 0])
    other, _ = manager.insert_and_map(torch.tensor([[0, 9], [0, 1]]), *manager.get_unique_coordinate_map_key(1))
    assert manager.field_to_sparse_keys(points) == [key] and not manager.exists_field_to_sparse(points, other)
    assert [part.tolist() for part in manager.field_to_sparse_map(points, other)] == [[1], [1]]
    assert manager.get_coordinates(manager.origin()).tolist() == [[0, 0], [2, 0]]
    assert manager.number_of_unique_batch_indices() == 2
    assert [part.tolist() for part in manager.stride_map(key, manager.stride(key, 2))] == [[0, 1], [1, 0]]
    union = nn.CoordinateMapKey(2)
    assert [part.tolist() for part in manager.union_map([key, other], union)] == [[[0, 1], [0, 1]], [[0, 1], [2, 1]]]
    assert manager.size(nn.CoordinateMapKey(*union.get_key())) == 3
    with pytest.raises(ValueError, match=r"no set of tensor stride \[8\]"):
        manager.get_coordinates(8)
    with pytest.raises(TypeError, match="TensorField"):
        manager.stride(points, 2)
