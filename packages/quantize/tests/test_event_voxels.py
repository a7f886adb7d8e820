import io

import numpy as np
import pytest
import torch

from hypervox.quantize import collate, is_on_event, voxelize_events

SENSOR = (5, 4)


def random_events(count, low=-20, high=140):
    rng = np.random.default_rng(count)
    ranges = {"t": (low, high, "i8"), "x": (0, 5, "u1"), "y": (0, 4, "i2"), "p": (0, 2, "u1")}
    return {name: rng.integers(a, b, count, dtype) for name, (a, b, dtype) in ranges.items()}


@pytest.mark.parametrize("count", [0, 1, 600])
@pytest.mark.parametrize(("steps", "bins"), [(1, 1), (5, 2), (7, 3), (60, 4)])
@pytest.mark.parametrize("from_first_event", [False, True])
def test_agrees_with_a_loop(wrap, count, steps, bins, from_first_event):
    events = random_events(count, low=3)
    inside = [event for event in zip(*(events[name].tolist() for name in "txyp"), strict=True) if -10 <= event[0] < 91]
    zero = min(inside)[0] if from_first_event and inside else -10
    expected = np.zeros((steps, 2 * bins, 4, 5), int)
    for t, x, y, p in inside:
        step, fine = divmod((t - zero) * steps * bins // 101, bins)
        expected[step, 2 * fine + p, y, x] += 1
    given = {name: wrap(values) for name, values in events.items()}
    options = {"start": -10, "stop": 91, "sensor_size": SENSOR, "from_first_event": from_first_event}
    counted, marked = (voxelize_events(given, steps, bins, counts=counts, **options) for counts in (True, False))
    assert counted.to_dense().tolist() == expected.tolist()
    assert marked.to_dense().tolist() == (expected > 0).tolist() and "bool" in str(marked.features.dtype)
    assert counted.coordinates.tolist() == np.argwhere(expected.any(axis=1)).tolist()
    assert type(counted.coordinates) is type(given["t"])


def test_every_channel_is_used_once_and_the_last_microsecond_counts():
    events = {"t": [0, 0, 99, 99, 100], "x": [0] * 5, "y": [0] * 5, "p": [-1, 1, -1, 1, 1]}
    assert voxelize_events(events, 1, 2, start=0, stop=100, sensor_size=SENSOR, counts=True).features.tolist() == [
        [1] * 4
    ]


def test_the_default_window_holds_every_event():
    events = np.array(
        [(2**60, 1, 2, True), (2**60 + 9, 3, 0, False)], [("t", "u8"), ("x", "u2"), ("y", "u2"), ("p", "?")]
    )
    assert voxelize_events(events, 2, sensor_size=SENSOR).coordinates.tolist() == [[0, 2, 1], [1, 0, 3]]
    assert len(voxelize_events(events[:1], 2, sensor_size=SENSOR)) == 1
    assert voxelize_events(events[:0], 2, 3, sensor_size=SENSOR).features.shape == (0, 6)


@pytest.mark.parametrize("count", [0, 200])
def test_the_coo_tensor_is_boolean_and_survives_saving(count):
    voxels = voxelize_events(random_events(count), 3, 2, sensor_size=SENSOR)
    assert voxels.to_coo().is_coalesced()
    file = io.BytesIO()
    torch.save(voxels.to_coo(), file)
    dense = torch.load(io.BytesIO(file.getvalue()), weights_only=True).to_dense()
    assert dense.dtype == torch.bool and np.array_equal(dense.permute(0, 3, 1, 2), voxels.to_dense())


def test_arrays_for_a_sparse_tensor():
    voxels = voxelize_events({"t": [5], "x": [3], "y": [2], "p": [1]}, 2, sensor_size=SENSOR)
    features, coordinates = voxels.to_tensors()
    assert (features.dtype, features.tolist(), coordinates.tolist()) == (torch.float32, [[0, 1]], [[0, 0, 2, 3]])
    assert collate([voxels, voxels]).coordinates.tolist() == [[0, 0, 2, 3], [1, 0, 2, 3]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sensor_size": None}, "pass sensor_size"),
        ({"sensor_size": (4, 5)}, "x=4"),
        ({"steps": 0}, "at least 1"),
        ({"start": 5, "stop": 4}, "before it starts"),
        ({"stop": 2**62}, "too long"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(ValueError, match=cause):
        voxelize_events(random_events(50), **{"steps": 2, "sensor_size": SENSOR, **options})


@pytest.mark.parametrize("sensor_size", [(1280, 720), (1280, 720, 2)])
def test_a_sample_of_tonic_with_its_class(sensor_size):
    events = np.array([(1279, 719, 5, True)], [("x", "i2"), ("y", "i2"), ("t", "i8"), ("p", "?")])
    voxels = voxelize_events(events, 1, sensor_size=sensor_size)
    batch = collate([(voxels, 1), [voxels, 0]])
    assert batch.coordinates.tolist() == [[0, 0, 719, 1279], [1, 0, 719, 1279]]
    assert batch.features.tolist() == [[False, True]] * 2 and batch.labels.tolist() == [1, 0]


@pytest.mark.parametrize("as_given", [np.asarray, torch.from_numpy, np.float64], ids=["array", "tensor", "widened"])
@pytest.mark.parametrize("dtype", ["i1", "u1", "u2", "u4", "u8"])
def test_off_events_stored_as_minus_one(as_given, dtype):
    zeros = np.zeros(3, int)
    events = {"t": zeros, "x": zeros, "y": zeros, "p": as_given(np.array([1, -1, -1]).astype(dtype))}
    assert voxelize_events(events, 1, sensor_size=SENSOR, counts=True).features.tolist() == [[2, 1]]


def test_255_beside_0_is_on_and_alone_is_refused():
    assert is_on_event(np.array([0, 255], np.uint8)).tolist() == [False, True]
    assert is_on_event(np.array([-1]).astype(np.uint16)).tolist() == [False]
    with pytest.raises(ValueError, match="may be ON or a wrapped -1"):
        is_on_event(np.array([255, 255], np.uint8))
