import multiprocessing
from collections import Counter

import numpy as np
import pytest
import torch

from hypervox.quantize import batch_coordinates, collate, pyramid, voxelize


def groups_of(points, size, origin=0):
    groups = {}
    for row, point in enumerate(np.floor((points - origin) / size)):
        groups.setdefault(tuple(map(int, point)), []).append(row)
    return groups


@pytest.mark.parametrize("dimension", [1, 2, 3, 4, 8, 20])
@pytest.mark.parametrize("spread", [3, 5e8])
def test_agrees_with_a_dictionary(wrap, dimension, spread):
    rng = np.random.default_rng(dimension)
    points = rng.uniform(-spread, spread, (150, dimension))[rng.integers(0, 150, 400)]
    size, origin = rng.uniform(0.5, 2, dimension), rng.uniform(-1, 1, dimension)
    voxels, groups = voxelize(wrap(points), size, origin=origin), groups_of(points, size, origin)
    assert voxels.coordinates.tolist() == list(map(list, groups))
    assert voxels.index.tolist() == [rows[0] for rows in groups.values()]
    assert voxels.counts.tolist() == list(map(len, groups.values()))
    assert all(voxels.inverse[row] == voxel for voxel, rows in enumerate(groups.values()) for row in rows)
    assert type(voxels.inverse) is type(wrap(points)) and str(voxels.coordinates.dtype).endswith("int32")
    assert voxels.features is None and voxels.labels is None and voxels.size == tuple(size)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_divides_in_the_type_of_the_points(wrap, dtype):
    points = (np.arange(-3000, 3000).reshape(-1, 3) / 50).astype(dtype)
    voxels = voxelize(wrap(points), 0.02)
    assert voxels.coordinates[voxels.inverse].tolist() == np.floor(points / np.array(0.02, dtype)).tolist()


def test_the_ends_of_the_range_and_values_around_zero(wrap):
    points = np.array([[-(2.0**31)], [2.0**31 - 0.5], [-0.0], [-5e-324], [-1.0], [-1.5]])
    voxels = voxelize(wrap(points), 1)
    assert voxels.coordinates[voxels.inverse][:, 0].tolist() == [-(2**31), 2**31 - 1, 0, -1, -1, -2]


@pytest.mark.parametrize(
    "layout",
    [np.asfortranarray, lambda a: a[::-1].copy()[::-1], lambda a: np.tile(a, 2)[:, :3], lambda a: a.astype(">f8")],
)
def test_any_layout(layout):
    points = np.random.default_rng(0).normal(size=(500, 3))
    plain, other = voxelize(points, 0.7, points), voxelize(layout(points), 0.7, layout(points))
    assert np.array_equal(plain.coordinates, other.coordinates) and np.array_equal(plain.features, other.features)


def test_large_integer_times_are_not_rounded(wrap):
    origin = 1_700_000_000_000_000_001
    assert voxelize(wrap([[origin + 9], [origin + 10]]), 10, origin=origin).coordinates.tolist() == [[0], [1]]


@pytest.mark.parametrize("reduction", ["first", "mean", "sum", "min", "max"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1", "i1", "i2", "i4", "i8"])
def test_feature_reductions(wrap, reduction, dtype):
    rng = np.random.default_rng(0)
    points, features = rng.uniform(0, 3, (300, 2)), rng.uniform(0, 127, (300, 2, 2)).astype(dtype)
    reduce = (lambda part, axis: part[0]) if reduction == "first" else getattr(np, reduction)
    expected = [reduce(features[rows].astype(float), axis=0) for rows in groups_of(points, 1).values()]
    found = np.asarray(voxelize(wrap(points), 1, wrap(features), feature_reduction=reduction).features)
    widened = {"sum": {"f2": "f4", "u1": "i8", "i1": "i8", "i2": "i8", "i4": "i8"}}
    widened["mean"] = {"u1": "f4", "i1": "f4", "i2": "f4", "i4": "f8", "i8": "f8"}
    assert found.dtype == widened.get(reduction, {}).get(dtype, dtype)
    np.testing.assert_allclose(found, expected, rtol=np.finfo(found.dtype).eps if found.dtype.kind == "f" else 0)


@pytest.mark.parametrize(("reduction", "expected"), [("mean", True), ("sum", True), ("max", True), ("min", False)])
def test_booleans_stay_boolean(wrap, reduction, expected):
    found = voxelize(wrap([[0], [0], [1]]), 1, wrap([False, True, False]), feature_reduction=reduction).features
    assert found.tolist() == [expected, False] and "bool" in str(found.dtype)


def test_a_sum_that_overflows_is_refused(wrap):
    with pytest.raises(ValueError, match="overflows"):
        voxelize(wrap([[0], [0]]), 1, wrap([2**62, 2**62]), feature_reduction="sum")


@pytest.mark.parametrize("reduction", ["first", "mean", "sum", "min", "max"])
def test_gradients_reach_the_features(reduction):
    generator = torch.Generator().manual_seed(0)
    points = torch.rand(20, 2, generator=generator, requires_grad=True)
    features = torch.randn(20, 2, dtype=torch.float64, generator=generator, requires_grad=True)
    assert torch.autograd.gradcheck(lambda f: voxelize(points, 0.4, f, feature_reduction=reduction).features, features)


def test_bfloat16_keeps_its_type():
    values = torch.tensor([[1.0], [1.5], [4.0]], dtype=torch.bfloat16)
    features = voxelize(values, 1, values).features
    assert features.dtype == torch.bfloat16 and features.tolist() == [[1.25], [4.0]]


@pytest.mark.parametrize("values", [[-100, -7, 0, 3], [-100, -(2**40), 5, 2**40], [-100.0, 0.5, 1.0, 2.0]])
def test_label_reductions(wrap, values):
    rng = np.random.default_rng(1)
    points, labels = rng.uniform(0, 12, (400, 2)), rng.choice(values, 400)
    parts = [labels[rows].tolist() for rows in groups_of(points, 1).values()]
    votes = [Counter(label for label in part if label != -100) or {-100: 1} for part in parts]
    expected = {
        "first": [part[0] for part in parts],
        "ignore": [part[0] if len(set(part)) == 1 else -100 for part in parts],
        "majority": [min(tally, key=lambda label: (-tally[label], label)) for tally in votes],
    }
    for reduction, result in expected.items():
        assert voxelize(wrap(points), 1, labels=wrap(labels), label_reduction=reduction).labels.tolist() == result


@pytest.mark.parametrize(
    ("dtype", "ignore", "wider"),
    [
        ("u1", 255, "u1"),
        ("u1", -100, "i2"),
        ("i1", 255, "i2"),
        ("?", -1, "i2"),
        ("i2", 2**40, "i8"),
        ("f2", 9999, "f4"),
    ],
)
def test_labels_widen_to_hold_the_ignore_label(wrap, dtype, ignore, wider):
    labels = wrap(np.array([[0], [1], [1]], dtype))
    found = voxelize(wrap([[0], [0], [1]]), 1, labels=labels, label_reduction="ignore", ignore_label=ignore).labels
    assert found.tolist() == [[ignore], [1]] and np.asarray(found).dtype == wider


def test_the_ignore_label_does_not_wrap_into_a_narrow_type(wrap):
    points, labels = wrap([[0]] * 3), wrap(np.array([156, 156, 1], "u1"))
    assert voxelize(points, 1, labels=labels).labels.tolist() == [156]
    assert voxelize(points, 1, labels=labels, label_reduction="histogram").labels[0, 156] == 2


def test_histograms(wrap):
    def histogram(labels, **options):
        return voxelize(
            wrap([[0], [0], [0], [1]]), 1, None, wrap(labels), label_reduction="histogram", **options
        ).labels

    assert histogram([2, 0, 2, -100]).tolist() == [[1, 0, 2], [0, 0, 0]]
    assert histogram([0, 0, 1, 1], num_classes=3).tolist() == [[2, 1, 0], [0, 1, 0]]
    for labels, cause in ([0, 0, 0, 3], "num_classes"), ([0, 0, 0, -1], "ignore_label=-1"), ([0, 0, 0, 0.5], "whole"):
        with pytest.raises(ValueError, match=cause):
            histogram(labels, num_classes=3)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("missing", [0.1, 0.7, 1])
def test_nan_is_no_label(wrap, dtype, missing):
    rng = np.random.default_rng(0)
    points, labels = rng.uniform(0, 9, (300, 2)), rng.choice([0, 1, 2, -100], 300).astype(dtype)
    labels[rng.random(300) < missing] = np.nan
    parts = [[v for v in labels[rows].tolist() if not np.isnan(v)] for rows in groups_of(points, 1).values()]
    expected = {
        "first": [part[0] if part else np.nan for part in parts],
        "ignore": [part[0] if len(set(part)) == 1 else -100 for part in parts],
        "majority": [min(part, key=lambda v: (v == -100, -part.count(v), v), default=np.nan) for part in parts],
        "histogram": [[part.count(v) for v in range(3)] for part in parts],
    }
    for reduction, result in expected.items():
        given = wrap(labels.copy())
        found = voxelize(wrap(points), 1, labels=given, label_reduction=reduction, num_classes=3).labels
        np.testing.assert_equal(found.tolist(), result)
        np.testing.assert_equal(np.asarray(given), labels)


@pytest.mark.parametrize("reduction", ["first", "majority"])
@pytest.mark.parametrize("labels", [np.array(["", "", "roof"]), np.array([np.nan, None, "roof"], object)])
def test_an_empty_cell_is_no_label(labels, reduction):
    assert voxelize(np.zeros((3, 1)), 1, labels=labels, label_reduction=reduction).labels.tolist() == ["roof"]


def test_text_labels_and_several_columns():
    labels = np.array([["b", "x"], ["a", "y"], ["b", "y"]])
    assert voxelize(np.zeros((3, 1)), 1, labels=labels).labels.tolist() == [["b", "y"]]


def test_dropped_rows_keep_their_numbers(wrap):
    points = wrap([[np.nan, 0], [1, 1], [np.inf, 2], [1.5, 1], [3, 3]])
    voxels = voxelize(points, 1, wrap([9.0, 1, 9, 3, 5]), wrap([9, 4, 9, 4, 6]), drop_nan=True)
    assert (voxels.index.tolist(), voxels.inverse.tolist()) == ([1, 4], [-1, 0, -1, 0, 1])
    assert (voxels.features.tolist(), voxels.labels.tolist()) == ([2, 5], [4, 6])


@pytest.mark.parametrize("points", [np.zeros((0, 3)), np.full((2, 3), np.nan)])
@pytest.mark.parametrize("reduction", ["first", "majority", "ignore", "histogram"])
def test_no_points(wrap, points, reduction):
    labels = wrap(np.zeros(len(points), int))
    voxels = voxelize(wrap(points), 1, wrap(points), labels, label_reduction=reduction, drop_nan=True)
    assert voxels.coordinates.shape == voxels.features.shape == (0, 3) and len(voxels.labels) == 0


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 2.0**31, -(2.0**31) - 1])
def test_a_point_with_no_cell_is_named(wrap, bad):
    points = np.zeros((200, 3))
    points[137, 1] = bad
    with pytest.raises(ValueError, match="137"):
        voxelize(wrap(points), 1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": 0}, "positive"),
        ({"size": np.nan}, "finite"),
        ({"size": [1, 2]}, "3 axes"),
        ({"origin": "a"}, "origin"),
        ({"points": np.zeros(3)}, r"\(N, D\)"),
        ({"features": np.zeros(3)}, "each of the 2 points"),
        ({"label_reduction": "mode"}, "'majority'"),
        ({"points": torch.zeros(2, 3), "features": torch.zeros(2, device="meta")}, "on meta"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(ValueError, match=cause):
        voxelize(**{"points": np.zeros((2, 3)), "size": 1, **options})


def count_voxels(seed):
    points = torch.from_numpy(np.random.default_rng(seed).normal(size=(100_000, 3)))
    return len(collate([voxelize(points, 0.1, points, torch.from_numpy(np.arange(100_000) % 3))] * 2).coordinates)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_works_after_a_fork():
    torch.ones(1000, 1000).exp().sum()  # starts the thread team that a child would wait for
    expected = count_voxels(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_voxels, [0]).get(60) == expected


@pytest.mark.parametrize("hole", [False, True])
def test_pyramid_levels_nest(wrap, hole):
    rng = np.random.default_rng(2)
    points, features = rng.uniform(-9, 9, (500, 2)), rng.normal(size=500)
    points[7] = np.nan if hole else 0
    result = pyramid(wrap(points), 0.5, wrap(features), levels=3, factor=[2, 4], origin=1, drop_nan=hole)
    for number, level in enumerate(result.levels):
        direct = voxelize(points, [0.5 * 2**number, 0.5 * 4**number], features, origin=1, drop_nan=True)
        for name in ("coordinates", "features", "index", "inverse", "counts", "size", "origin"):
            np.testing.assert_allclose(np.asarray(getattr(level, name)), getattr(direct, name), rtol=1e-12)
    for fine, coarse, parent in zip(result.levels[:-1], result.levels[1:], result.parents, strict=True):
        assert coarse.coordinates[parent].tolist() == (np.asarray(fine.coordinates) // [2, 4]).tolist()


@pytest.mark.parametrize("options", [{"levels": 0}, {"levels": 2, "factor": 1.5}, {"levels": 2, "factor": 0}])
def test_bad_pyramids(options):
    with pytest.raises(ValueError, match="at least 1"):
        pyramid(np.zeros((1, 3)), 1, **options)


def test_collate(wrap):
    samples = [
        (wrap([[-0.5, 1.0], [2, 3]]), wrap([[1], [2]]), 7),
        (wrap(np.zeros((0, 2))), wrap(np.zeros((0, 1), int)), 8),
    ]
    samples.append((wrap([[4, 5]]), wrap([[3]]), 9))
    batch = collate(samples)
    assert batch.coordinates.tolist() == [[0, -1, 1], [0, 2, 3], [2, 4, 5]]
    assert (batch.features.tolist(), batch.labels.tolist()) == ([[1], [2], [3]], [7, 8, 9])
    assert type(batch.coordinates) is type(batch.features) is type(samples[0][0])
    assert collate(samples, max_points=2).labels.tolist() == [7, 8]
    assert collate(samples, max_points=1).labels.tolist() == [7]
    assert batch_coordinates([samples[0][0]], floor=False).tolist() == [[0, -0.5, 1], [0, 2, 3]]


def test_collate_keeps_gradients():
    points = torch.tensor([[0.5, 1.5]], requires_grad=True)
    batch = collate([(points, points), (points, 2 * points)])
    (batch.features.sum() + batch_coordinates([points], floor=False).sum()).backward()
    assert points.grad.tolist() == [[4, 4]] and batch.coordinates.tolist() == [[0, 0, 1], [1, 0, 1]]


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        ([], "at least one"),
        ([([[0]], [1]), ([[0, 0]], [1])], "in sample 1"),
        ([([[0]], [1, 2])], "2 of features"),
        ([([[0]], [1], 0), ([[0]], [1])], "sample 1 has no labels"),
        ([([[np.nan]], [1])], "NaN"),
        ([([[2**31]], [1])], "int32"),
    ],
)
def test_bad_batches(samples, cause):
    with pytest.raises(ValueError, match=cause):
        collate(samples)


def test_a_row_number_after_dropping_says_what_it_counts(wrap):
    with pytest.raises(ValueError, match=r"(point|row) 1\b.*counting only the 2 points"):
        voxelize(wrap([[np.nan], [0], [1e20]]), 1, drop_nan=True)


def test_large_unsigned_positions_do_not_wrap():
    assert voxelize(np.array([[2**63 + 2**50]], "u8"), 2**50, origin=0).coordinates.tolist() == [[2**13 + 1]]
