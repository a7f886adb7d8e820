"""Indexing events, and passing them through transforms of tonic's kind."""

import numpy as np
import pytest

from hypervox import io

EVENTS = io.Events([1010, 1020, 1090], [0, 5, 9], [1, 2, 3], [1, 0, 1], (10, 4), 1000, 1100)


@pytest.mark.parametrize("rows", [slice(1, None), [1, 2], np.array([False, True, True]), [-2, -1]])
def test_indexing(rows):
    part = EVENTS[rows]
    assert [getattr(part, name).tolist() for name in "txyp"] == [[1020, 1090], [5, 9], [2, 3], [0, 1]]
    assert (part.sensor_size, part.start, part.stop) == ((10, 4), 1000, 1100)
    assert EVENTS[1].t.tolist() == [1020] and len(EVENTS[[]]) == 0


def test_structured_arrays_of_any_types():
    array = EVENTS.to_structured()
    array["x"] += 1
    assert EVENTS.x.tolist() == [0, 5, 9]
    for types in ("i8 i8 i8 i8", "i2 i2 i8 ?", "f4 f4 f8 f4"):
        back = io.Events.from_structured(array.astype(list(zip("xytp", types.split(), strict=True))), (10, 4, 2))
        assert [getattr(back, name).tolist() for name in "txyp"] == [[1010, 1020], [1, 6], [1, 2], [1, 0]]
        assert (back.sensor_size, back.dropped) == ((10, 4), 1)
    with pytest.raises(TypeError, match="not a ndarray with no fields"):
        io.Events.from_structured(np.zeros((2, 4)))


@pytest.fixture
def folder(tmp_path):
    io.write_events(tmp_path / "a_td.dat", EVENTS)
    columns = [("t", "u8"), *((name, "f4") for name in "xywh"), ("class_id", "u1")]
    np.save(tmp_path / "a_bbox.npy", np.array([(1100, 0, 0, 3, 2, 4), (1100, 8, 0, 2, 2, 5)], columns))
    return tmp_path


def reverse(events):
    events["t"] = 99 - events["t"]
    return events


def shift(events, boxes, labels):
    events["x"] += 2
    boxes[:, ::2] += 2
    return events, boxes, labels


def test_a_data_set_transforms_events_and_boxes(folder):
    data = io.DetectionDataset(folder, 100, 2, 1, transform=reverse, joint_transform=shift)
    for sample in (data[0], data[0]):
        assert sample.voxels.coordinates.tolist() == [[1, 1, 2], [1, 2, 7]]
        assert sample.boxes.tolist() == [[2, 0, 5, 2]] and sample.labels.tolist() == [4]
    with pytest.raises(ValueError, match="joint_transform"):
        data.save(folder / "cache.h5")


def test_a_transform_may_return_events_or_none_of_them(folder):
    plain, same, emptied = (
        io.DetectionDataset(folder, 100, 2, 2, transform=transform)
        for transform in (None, io.Events.from_structured, lambda events: events[:0])
    )
    assert np.array_equal(same[0].voxels.to_dense(), plain[0].voxels.to_dense())
    emptied.save(folder / "cache.h5")
    assert io.collate_detections(io.DetectionDataset.load(folder / "cache.h5"), tensors=False).features.shape == (0, 4)


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
def test_off_stored_as_an_unsigned_minus_one(dtype):
    polarity = np.array([1, -1, 1]).astype(dtype)
    assert io.Events([0, 1, 2], [0, 0, 0], [0, 0, 0], polarity).p.tolist() == [1, 0, 1]
    array = np.zeros(3, [(name, dtype) for name in "txyp"])
    array["p"] = polarity
    assert io.Events.from_structured(array).p.tolist() == [1, 0, 1]


def test_off_stored_as_minus_one_in_a_dat_file(tmp_path):
    records = np.array([[5, 1 << 28], [6, 0xF << 28], [7, 0]], "<u4")
    (tmp_path / "a.dat").write_bytes(b"% Version 2\n\x00\x08" + records.tobytes())
    assert io.read_events(tmp_path / "a.dat").p.tolist() == [1, 0, 0]
