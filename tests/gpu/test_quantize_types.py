"""Every type of input gives on the card what it gives on the host, where NumPy does the work."""

import pytest
import torch

from hypervox import quantize

INTEGERS = [getattr(torch, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = [*INTEGERS, torch.float16, torch.bfloat16, torch.float32, torch.float64]
TYPES = [torch.bool, *NUMBERS]
ROWS = 60


def small(dtype, *shape):
    return torch.randint(5, shape).to(dtype)


def extreme(dtype, *shape):
    """A few values from both ends of an integer type, where a signed view or a float would go wrong."""
    if dtype not in INTEGERS:
        return small(dtype, *shape)
    limits = torch.iinfo(dtype)
    choices = [limits.min, 1, limits.max // 2 + 1, limits.max - 1, limits.max]
    return torch.tensor([choices[i] for i in small(torch.int64, *shape).flatten().tolist()], dtype=dtype).view(shape)


def parts(result):
    if torch.is_tensor(result):
        return [result]
    values = result if isinstance(result, tuple) else vars(result).values()
    return [part for value in values if not isinstance(value, int | float | None) for part in parts(value)]


def assert_as_on_the_host(call, *inputs):
    moved = [tensor.cuda() for tensor in inputs]
    try:
        expected = parts(call(*inputs))
    except ValueError as error:
        with pytest.raises(ValueError) as refusal:
            call(*moved)
        assert str(refusal.value) == str(error)
        return
    for ours, theirs in zip(parts(call(*moved)), expected, strict=True):
        assert ours.is_cuda and ours.dtype == theirs.dtype
        if theirs.is_floating_point():
            torch.testing.assert_close(ours.cpu(), theirs)
        else:
            assert ours.tolist() == theirs.tolist()


@pytest.fixture
def points():
    points = torch.rand(ROWS, 2) * 3
    points[7] = torch.nan
    return points


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_features(points, dtype):
    for how in ("first", "mean", "sum", "min", "max"):
        for draw in (small, extreme):
            assert_as_on_the_host(
                lambda at, values, how=how: quantize.voxelize(at, 1, values, feature_reduction=how, drop_nan=True),
                points,
                draw(dtype, ROWS, 3),
            )


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("ignored", [-100, 1, 70_000])
def test_labels(points, dtype, ignored):
    cases = [(how, extreme(dtype, ROWS, 2)) for how in ("first", "majority", "ignore")]
    for how, labels in (*cases, ("ignore", small(dtype, ROWS)), ("histogram", small(dtype, ROWS))):
        options = {"label_reduction": how, "ignore_label": ignored, "drop_nan": True}
        assert_as_on_the_host(lambda at, y, o=options: quantize.voxelize(at, 0.5, None, y, **o), points, labels)


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_points(dtype):
    for options in ({}, {"origin": 3}, {"origin": 0.5, "drop_nan": True}):
        assert_as_on_the_host(lambda at, o=options: quantize.voxelize(at, 2, **o), small(dtype, ROWS, 3))
    assert_as_on_the_host(lambda at: quantize.voxelize(at, 2.0**40), extreme(dtype, ROWS, 2))
    assert_as_on_the_host(lambda at: quantize.pyramid(at, 1, at, at[:, 0], levels=3), small(dtype, ROWS, 3))


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_batches(dtype):
    for draw in (small, extreme):
        assert_as_on_the_host(lambda a: quantize.batch_coordinates([a, a[:9]]), draw(dtype, ROWS, 3))
        assert_as_on_the_host(lambda a: quantize.batch_coordinates([a, a[:9]], floor=False), draw(dtype, ROWS, 3))
    cells, values = small(dtype, ROWS, 3), extreme(dtype, ROWS, 2)
    assert_as_on_the_host(lambda c, v: quantize.collate([(c, v, v[0, 0]), (c[:9], v[:9], v[1, 1])]), cells, values)
    if dtype in INTEGERS:
        assert_as_on_the_host(
            lambda c, v, w: quantize.collate([(c, v), (c, w)]), cells, values, small(torch.int8, ROWS, 2)
        )


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("counts", [False, True])
def test_events(dtype, counts):
    def binned(*columns):
        events = dict(zip("txyp", columns, strict=True))
        voxels = quantize.voxelize_events(events, 3, 2, start=9, stop=50, sensor_size=(5, 5), counts=counts)
        return voxels, voxels.to_dense(), voxels.to_tensors()

    whole = dtype if dtype in INTEGERS else torch.int64
    columns = torch.arange(ROWS).to(whole), small(whole, ROWS), small(whole, ROWS), extreme(dtype, ROWS)
    assert_as_on_the_host(binned, *columns)
