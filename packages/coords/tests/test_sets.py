"""Sets and neighbour maps against dictionaries of Python integers."""

import multiprocessing

import numpy as np
import pytest

from hypervox import coords

LOW, HIGH = -(2**31), 2**31 - 1
DIMENSIONS = [1, 2, 3, 4, 5, 6, 7, 8, 20]


def random_cells(dimension, spread, rows=700):
    """Clusters, with repeats: near the origin, or all over the int32 range and against its ends."""
    random = np.random.default_rng(dimension)
    span = max(2, round(300 ** (1 / dimension)))
    cells = random.integers(0, span, (rows, dimension))
    if spread == "near":
        return cells - span // 2
    corners = np.array([[LOW] * dimension, [HIGH - span + 1] * dimension, random.integers(LOW, HIGH - span, dimension)])
    return cells + corners[random.integers(3, size=rows)]


def tuples(cells):
    return list(map(tuple, np.asarray(cells).tolist()))


def brute_table(source, target, offsets):
    rows = {cell: row for row, cell in enumerate(tuples(source))}
    return [[rows.get(cell, -1) for cell in tuples(centre + offsets)] for centre in target]


every_set = pytest.mark.parametrize(("dimension", "spread"), [(d, s) for d in DIMENSIONS for s in ("near", "far")])


@every_set
def test_unique_keeps_first_occurrences(dimension, spread):
    cells = random_cells(dimension, spread)
    rows, distinct = tuples(cells), list(dict.fromkeys(tuples(cells)))
    found = coords.unique(cells)
    assert found.index.tolist() == [rows.index(cell) for cell in distinct]
    assert found.inverse.tolist() == [distinct.index(cell) for cell in rows]
    assert found.counts.tolist() == [rows.count(cell) for cell in distinct]


@every_set
def test_sort_order_is_stable(dimension, spread):
    cells = random_cells(dimension, spread)
    assert coords.sort_order(cells).tolist() == sorted(range(len(cells)), key=tuples(cells).__getitem__)


@every_set
def test_stride_floors(dimension, spread):
    cells = random_cells(dimension, spread)
    step = np.resize([2, 1, 8] if spread == "far" else [3, 2, 1, 5], dimension)
    expected = cells // step * step
    found = coords.stride(cells, step)
    assert tuples(found.cells) == sorted(set(tuples(expected)))
    assert (found.cells[found.parents] == expected).all()


@every_set
@pytest.mark.parametrize("step", [1, 2, 3])
def test_generate_keeps_aligned_sums(dimension, spread, step):
    cells = random_cells(dimension, spread, 100) // 2
    offsets = np.random.default_rng(1).integers(-2, 3, (9, dimension))
    steps = np.resize([step, 1, 1], dimension)
    sums = (cells[:, None] + offsets).reshape(-1, dimension)
    assert tuples(coords.generate(cells, offsets, steps)) == sorted(set(tuples(sums[(sums % steps == 0).all(1)])))


@every_set
@pytest.mark.parametrize("same_set", [True, False])
@pytest.mark.parametrize("symmetric", [True, False])
def test_neighbours_match_brute_force(dimension, spread, same_set, symmetric):
    cells = random_cells(dimension, spread)
    source = np.random.default_rng(0).permutation(np.unique(cells[:500], axis=0)).astype(np.int32)
    target = source if same_set else cells[300:]
    scattered = np.random.default_rng(1).integers(-1, 2, (6, dimension))
    run = np.outer([-3, -1, 0, 0, 1, 9, 2**32 - 1], np.eye(dimension, dtype=int)[-1])
    offsets = np.concatenate([scattered, run, run + scattered[0]])
    if symmetric:
        offsets = np.concatenate([offsets, -offsets[::-1]])
    expected = brute_table(source, target, offsets)
    assert coords.neighbour_table(source, target, offsets, threads=3).tolist() == expected

    orders = dict.fromkeys(["source_order", "target_order"], coords.sort_order(source)) if same_set else {}
    assert coords.neighbour_table(source, target, offsets, threads=3, **orders).tolist() == expected

    pairs = coords.neighbour_pairs(source, target, offsets, block_rows=37, threads=2, **orders)
    segment = np.repeat(np.arange(len(pairs.starts) - 1), np.diff(pairs.starts))
    table = np.full((len(target), len(offsets)), -1)
    table[pairs.order[pairs.ranks], segment % len(offsets)] = pairs.sources
    assert table.tolist() == expected
    assert (pairs.ranks // 37 == segment // len(offsets)).all()


def test_neighbours_do_not_wrap_round_the_int32_range():
    cells = [[0, LOW], [0, HIGH], [1, LOW]]
    assert coords.neighbour_table(cells, cells, [[0, 1], [0, -1]]).max() == -1


def test_few_queries_in_a_large_set():
    cells = np.arange(0, 150_000, 3)[::-1, None]
    assert coords.lookup(cells, [[149_997], [-3], [4], [0], [150_000]]).tolist() == [0, -1, -1, 49_999, -1]


def test_empty_sets():
    empty, one = np.zeros((0, 3), np.int32), [[1, 2, 3]]
    assert [len(part) for part in coords.unique(empty)] == [0, 0, 0]
    assert coords.stride(empty, 2).cells.shape == coords.generate(empty, one).shape == (0, 3)
    assert coords.generate(one, empty).shape == (0, 3)
    assert coords.lookup(empty, one).tolist() == [-1]
    assert coords.neighbour_table(one, empty, one).shape == (0, 1)
    assert coords.neighbour_pairs(empty, empty, one).starts.tolist() == [0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floor_cells_divides_in_the_type_of_the_points(dtype):
    points = np.asfortranarray((np.random.default_rng(0).integers(-200, 200, (500, 3)) / 50).astype(dtype))
    size, origin = np.array([0.02, 0.1, 3], dtype), np.array([0, -1, 0.5], dtype)
    assert (coords.floor_cells(points, size, origin) == np.floor((points - origin) / size)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: coords.unique([[0.5]]), "must be integers"),
        (lambda: coords.unique([1, 2]), "shape"),
        (lambda: coords.unique([[2**31]]), "int32 range"),
        (lambda: coords.unique([[LOW] * 200, [HIGH] * 200]), "64 words"),
        (lambda: coords.stride([[1]], 0), "step must be"),
        (lambda: coords.stride([[1]], [2, 2]), "one per axis"),
        (lambda: coords.stride([[LOW]], 3), "int32 range"),
        (lambda: coords.generate([[HIGH]], [[1]]), "int32 range"),
        (lambda: coords.generate([[0]], [[1, 1]]), "offsets must have"),
        (lambda: coords.lookup([[1], [1]], [[1]]), "distinct"),
        (lambda: coords.lookup([[1, 2]], [[1]]), "columns"),
        (lambda: coords.neighbour_table([[1]], [[1]], [[2**62]]), "beyond"),
        (lambda: coords.neighbour_table([[1]], [[1]], [[0]], source_order=[5]), "does not exist"),
        (lambda: coords.neighbour_table([[1]], [[1], [2]], [[0]], target_order=[1, 0]), "does not sort"),
        (lambda: coords.neighbour_table([[1]], [[1], [2]], [[0]], target_order=[1, 1]), "does not sort"),
        (lambda: coords.neighbour_table([[1]], [[1]], [[0]], threads=0), "threads"),
        (lambda: coords.neighbour_pairs([[1]], [[1]], [[0]], block_rows=0), "block_rows"),
        (lambda: coords.floor_cells([[0.0], [np.nan]], 1), "point 1 .* NaN"),
        (lambda: coords.floor_cells([[3e9]], 1), "int32 range"),
        (lambda: coords.floor_cells([[1.0]], 0), "positive"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_pooled_blocks_do_not_overlap():
    random, blocks = np.random.default_rng(0), {}
    for turn in range(200):
        slot = random.integers(8)
        if slot in blocks:
            assert (blocks[slot] == blocks[slot][0]).all()
        blocks[slot] = coords.allocate(random.choice([100, 2**17 - 65, 2**17 - 64, 300_000, 2**21 - 64, 2**21]))
        blocks[slot][:] = turn
        assert blocks[slot].ctypes.data % 64 == 0


def count_neighbours():
    cells = np.arange(40_000)[:, None]
    return int((coords.neighbour_table(cells, cells, [[1]], threads=2) >= 0).sum())


def send_count(pipe):
    pipe.send(count_neighbours())


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_threads_work_in_a_forked_child():
    pytest.importorskip("torch")  # Its OpenMP team is what a child cannot use.
    assert count_neighbours() == 39_999
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=send_count, args=(theirs,), daemon=True)
    child.start()
    assert ours.poll(60) and ours.recv() == 39_999
