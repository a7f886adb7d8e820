"""The public topology, against dense torch operators and brute force."""

import copy
import gc
import itertools
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn.functional import conv2d, conv_transpose2d

from hypervox import nn
from hypervox.nn import topology
from hypervox.nn.topology import Cells, Geometry, Plan, Points
from packages.nn.tests.oracle import assert_same_function, cell_set, random_cells, random_sparse

EXTENT = (9, 8)
WINDOWS = [  # Size, stride, padding and dilation.
    ((3, 3), (1, 1), (1, 1), (1, 1)),
    ((3, 3), (2, 2), (1, 0), (1, 1)),
    ((2, 2), (2, 2), (0, 0), (1, 1)),
    ((1, 1), (2, 3), (0, 0), (1, 1)),
    ((3, 2), (2, 1), (2, 0), (2, 3)),
    ((4, 1), (3, 1), (1, 0), (1, 1)),
]


def box(size, dilation=(1, 1)):
    return list(itertools.product(*(range(0, k * d, d) for k, d in zip(size, dilation, strict=True))))


def bounded_scan(rows=25):
    cells = torch.cartesian_prod(torch.arange(2), *map(torch.arange, EXTENT))
    return torch.randn(rows, 2, dtype=torch.float64, requires_grad=True), cells[torch.randperm(len(cells))[:rows]].int()


def dense(features, cells, extent=EXTENT):
    return features.new_zeros(2, *extent, features.shape[1]).index_put(cells.long().unbind(1), features).movedim(-1, 1)


def at(array, cells):
    return array.movedim(1, -1)[cells.long().unbind(1)]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("size", "stride", "padding", "dilation"), WINDOWS)
def test_a_contracting_plan_is_a_dense_convolution(size, stride, padding, dilation, transposed):
    features, cells = bounded_scan()
    weight = torch.randn(*size, 2, 3, dtype=torch.float64, requires_grad=True)

    def convolve(array, weight):
        if transposed:
            return conv_transpose2d(array, weight.permute(2, 3, 0, 1), None, stride, padding, dilation=dilation)
        return conv2d(array, weight.permute(3, 2, 0, 1), None, stride, padding, dilation)

    expected = convolve(dense(features, cells), weight)
    reached = convolve(dense(torch.ones_like(features), cells), torch.ones_like(weight))[:, 0].nonzero()
    geometry = Geometry(box(size, dilation), stride, padding, contract=True, low=0, high=expected.shape[2:])
    source = Cells(cells)
    plan = (
        topology.transposed_plan(source, geometry) if transposed else topology.plan(source, geometry, topology.covering)
    )
    assert plan.target.coordinates.tolist() == reached.tolist() and plan.target.spacing == (1, 1)
    assert_same_function(plan.convolve(features, weight.flatten(0, 1)), at(expected, reached), features, weight)


@pytest.mark.parametrize("contract", [False, True])
@pytest.mark.parametrize("rule", [topology.strided, topology.covering])
@pytest.mark.parametrize(("size", "stride", "padding", "dilation"), WINDOWS)
def test_pairs_by_brute_force_both_ways(size, stride, padding, dilation, rule, contract):
    fine, offsets = Cells(random_cells(2, step=2), spacing=2), box(size, dilation)
    plan = topology.plan(fine, Geometry(offsets, stride, padding, contract=contract, low=(-4, -99)), rule)
    steps, moves = torch.tensor([1, *stride]), torch.tensor([[0, *o] for o in offsets]) - torch.tensor([0, *padding])
    spacing = steps * torch.tensor([1, 2, 2])
    if rule is topology.strided:
        anchors = fine.coordinates // spacing * spacing
    else:
        anchors = (fine.coordinates[:, None] - 2 * moves).flatten(0, 1)
        anchors = anchors[(anchors % spacing == 0).all(1)]
    coarse = anchors // steps if contract else anchors
    assert plan.target.coordinates.tolist() == coarse[coarse[:, 1] >= -4].unique(dim=0).tolist()
    read = (plan.target.coordinates * (steps if contract else 1))[:, None] + 2 * moves
    joined = (read[:, :, None] == fine.coordinates).all(-1)
    assert torch.equal(plan.table()[..., None] == torch.arange(fine.rows), joined)
    assert torch.equal(plan.transposed().table()[..., None] == torch.arange(plan.target.rows), joined.permute(2, 1, 0))


def test_a_contracting_plan_on_one_set_is_not_its_own_reverse():
    cells, features = Cells(torch.tensor([[0, 0], [0, 1], [0, 2]])), torch.ones(3, 1, requires_grad=True)
    out = Plan(cells, cells, Geometry([[0]], 2, contract=True)).convolve(features, torch.ones(1, 1, 1))
    assert out.tolist() == [[1], [1], [0]] and torch.autograd.grad(out.sum(), features)[0].tolist() == [[1], [0], [1]]


def below_the_greatest(cells, geometry):
    """A rule whose bounds depend on the data."""
    found = topology.covering(cells, geometry)
    top = (torch.nn.functional.pad(cells.coordinates[:, 1:], (0, 0, 0, 1)).amax(0) - 1) // 2
    return found.select((found.coordinates[:, 1:] <= top).all(1))[0]


class DownAndUp(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(4, 2, 2, dtype=torch.float64))
        self.geometry = Geometry(box((2, 2)), 2, contract=True)

    def forward(self, features, coordinates):
        down = topology.plan(Cells(coordinates), self.geometry.within(0, (4, 3)), below_the_greatest)
        coarse = down.convolve(features, self.weight, relu=True)
        coarse = coarse + topology.plan(down.target, Geometry([[0, 1], [1, 0]])).reduce(coarse, "max")
        return down.transposed().convolve(coarse, self.weight)


def test_plans_compile_and_export():
    model, rows = DownAndUp(), torch.export.Dim("rows")
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for count, stance in ((25, "default"), (60, "fail_on_recompile")):
        features, cells = bounded_scan(count)
        with torch.compiler.set_stance(stance):
            outs = compiled(features, cells), model(features, cells)
        torch.testing.assert_close(*([out, *torch.autograd.grad(out.sum(), [features, model.weight])] for out in outs))
    program = torch.export.export(model, bounded_scan(), dynamic_shapes=({0: rows}, {0: rows})).module()
    torch.testing.assert_close(program(features, cells), model(features, cells))


def test_the_cache_lasts_while_both_sets_do():
    gc.disable()
    try:
        kept, passing, geometry = Cells(random_cells(2)), Cells(random_cells(2)), Geometry(box((2, 2)), 2)
        assert topology.plan(kept, geometry).table() is topology.plan(kept, Geometry(box((2, 2)), 2)).table()
        plans = Plan(kept, passing, geometry), Plan(passing, kept, geometry), topology.plan(passing, Geometry([[0, 1]]))
        references = [weakref.ref(passing), *(weakref.ref(plan.table()) for plan in plans)]
        assert all(reference() is not None for reference in references)
        del passing, plans
        assert all(reference() is None for reference in references)
    finally:
        gc.enable()
    assert kept.cached("mine", lambda: 1) == kept.cached("mine", lambda: 2) == 1
    assert copy.deepcopy(kept).cached("mine", lambda: 2) == 2


def test_sets_and_points():
    given = torch.tensor([[1, 4], [0, 7], [1, 4], [1, -3]], dtype=torch.int32)
    cells, index, inverse = Cells.distinct(given)
    given += 1
    assert (cells.coordinates.tolist(), index.tolist(), inverse.tolist()) == (
        [[1, 4], [0, 7], [1, -3]],
        [0, 1, 3],
        [0, 1, 0, 2],
    )
    some, rows = cells.select(torch.tensor([False, True, True]))
    assert rows.tolist() == [1, 2] and some.rows_of(cells).tolist() == [-1, 0, 1]
    assert topology.union(cells, some) is cells
    assert topology.union(some, cells).coordinates.tolist() == [[0, 7], [1, -3], [1, 4]]
    assert topology.sample_cells(cells.coordinates).parents_of(cells).tolist() == [1, 0, 1]
    points = Points(torch.tensor([[0, 6.75], [0, -0.5], [0, 7.5]]))
    assert points.voxels(2).coordinates.tolist() == [[0, 6], [0, -2]]
    assert [part.tolist() for part in points.corners_in(cells)] == [
        [[-1, 1], [-1, -1], [1, -1]],
        [[0.25, 0.75], [0.5, 0.5], [0.5, 0.5]],
    ]


REFUSED = {
    "distinct cells": lambda: Cells(torch.zeros(2, 3)),
    "an offset needs": lambda: Geometry([[0, 0], [1]]),
    "at least one offset": lambda: Geometry([]),
    "has dimension 1": lambda: topology.plan(Cells(random_cells(2)), Geometry([[0]])),
    "5 rows of features": lambda: topology.plan(Cells(random_cells(1)), Geometry([[0]])).reduce(torch.ones(5, 1)),
    "int32 range": lambda: topology.spread(Cells(torch.tensor([[0, 2**30]])), Geometry([[0]], 2, contract=True)),
    "cannot be upsampled": lambda: topology.spread(Cells(random_cells(1)), Geometry([[0]], 2)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_cause(cause):
    with pytest.raises(ValueError, match=cause):
        REFUSED[cause]()


def test_a_layer_of_ones_own_mixes_with_the_others():
    x, geometry = random_sparse(2), Geometry(box((2, 2)), 2)
    plan, pooled = topology.plan(x.cells, geometry), nn.SumPooling(2, 2, dimension=2)(x)
    own = x.with_cells(plan.target, plan.reduce(x.F))
    torch.testing.assert_close(nn.cat(own, pooled).F, pooled.F.repeat(1, 2))
    assert own.coordinate_map_key == x.with_cells(topology.plan(x.cells, geometry).target, own.F).coordinate_map_key
    assert nn.PoolingTranspose(2, 2, dimension=2)(own).coordinate_map_key == x.coordinate_map_key
    assert own.with_cells(x.cells, x.F).coordinate_map_key == x.coordinate_map_key
    assert cell_set(nn.GlobalPooling()(own).C) == {(0, 0, 0), (2, 0, 0)}


def test_two_threads_share_sets_and_a_manager():
    layers = [nn.Convolution(2, 2, 3, 2, dimension=2), nn.InstanceNorm(2), nn.MaxPooling(2, 2, dimension=2)]
    net, together = torch.nn.Sequential(*layers).double(), threading.Barrier(2, timeout=60)
    manager, geometry = nn.CoordinateManager(2), Geometry(box((3, 3)), 2)
    inputs = [random_sparse(2, coordinate_manager=manager) for _ in range(40)]
    expected = [net(nn.SparseTensor(x.F, x.C)).F for x in inputs]

    def work():
        for x in inputs:
            together.wait()
            yield (
                net(x),
                topology.plan(x.cells, geometry).table(),
                nn.SparseTensor(x.F, x.C, coordinate_manager=manager),
            )

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(2) as pool:
            first, second = pool.map(list, (work(), work()))
    finally:
        sys.setswitchinterval(interval)
    for (a, table, _), (b, same_table, _), values in zip(first, second, expected, strict=True):
        assert a.cells is b.cells and table is same_table and torch.equal(a.F, values) and torch.equal(b.F, values)
    assert len({made.coordinate_map_key for _, _, made in first + second}) == 2 * len(inputs)


def test_a_layer_of_ones_own_shares_its_set_with_ours():
    x = random_sparse(2)
    with torch.no_grad():
        ours = nn.Convolution(2, 2, 3, 2, dimension=2).double()(x)
    assert topology.plan(x.cells, Geometry(box((2, 2)), 2)).target is ours.cells is x.cells.blocks(2)
    assert ours.cells.blocks(2) is x.cells.blocks(4)


def test_a_set_remembers_what_it_was_strided_from():
    fine = Cells(torch.tensor([[0, 1], [0, 6], [3, 2]]))
    kept = fine.select(torch.tensor([True, True, False]))[0]
    by_hand = topology.plan(kept, Geometry([[0]], 4), lambda cells, _: Cells(cells.coordinates // 4 * 4, 4)).target
    for coarse in (kept.blocks(2).blocks(2), by_hand):
        assert coarse.finer((1,)) is kept and coarse.finer((2,)) is kept.blocks(2) and coarse.finer((3,)) is None
        assert topology.samples(coarse).coordinates.tolist() == [[0, 0], [3, 0]]


def test_a_growing_sum_keeps_no_earlier_stage():
    frames = [nn.SparseTensor(torch.ones(1, 1), torch.tensor([[0, place]])) for place in range(3)]
    total = frames[0] + frames[1]
    stage = weakref.ref(total.cells)
    total = total + frames[2]
    assert stage() is None and len(total) == 3
