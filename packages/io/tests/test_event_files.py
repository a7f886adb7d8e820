import json
import struct
import sys
import tracemalloc

import h5py
import numpy as np
import pytest
import torch

from hypervox.io import (
    DetectionDataset,
    Events,
    FileFormatError,
    collate_detections,
    read_boxes,
    read_events,
    write_events,
)
from hypervox.quantize import voxelize_events


def events_at(times, sensor_size=(304, 240)):
    rng = np.random.default_rng(0)
    x, y, p = (rng.integers(0, high, len(times)) for high in (304, 240, 2))
    return Events(times, x, y, p, sensor_size)


def table(events):
    return np.column_stack([events.t, events.x, events.y, events.p])


def write_boxes(path, rows, time="t"):
    floats = [(name, "<f4") for name in "xywh"]
    np.save(path, np.array(rows, [(time, "<u8"), *floats, ("class_id", "u1"), ("track_id", "<u4")]))


def test_public_recordings_give_their_values(real_data):
    sensors = {"aestream": (346, 260), "pedestrians": (1280, 720), "sparklers": (640, 480), "obj": None}
    for name, expected in json.loads((real_data / "expected.json").read_text()).items():
        if name.startswith("events/"):
            events = read_events(real_data / name)
            rows = table(events)
            found = {
                "count": len(rows),
                "min": rows.min(0).tolist(),
                "max": rows.max(0).tolist(),
                "on": rows[:, 3].sum(),
            }
            assert found == expected and events.sensor_size == sensors[name[7:].split("_")[0]]
            start, stop = events.t[len(rows) // 3], events.t[len(rows) // 2]
            window = rows[(events.t >= start) & (events.t < stop)]
            assert np.array_equal(table(read_events(real_data / name, start, stop)), window)


def test_a_cut_aedat_file_is_refused(real_data, tmp_path):
    data = (real_data / "events/aestream_davis.aedat4").read_bytes()
    for length in (0, 16, 40, 3126, 600_000):
        (tmp_path / "a.aedat4").write_bytes(data[:length])
        with pytest.raises(FileFormatError, match=r"a\.aedat4"):
            read_events(tmp_path / "a.aedat4")


@pytest.mark.parametrize("position", [12, 14, 16, 28, 40])
def test_an_aedat_offset_that_leads_outside_is_refused_quietly(tmp_path, capfd, position):
    # A FlatBuffers table with the offsets of its three fields, then the compression, description and index position.
    header = bytearray(struct.pack("<I4s5H2xiiIqI4s", 20, b"IOHE", 10, 20, 4, 12, 8, 12, 0, 12, -1, 3, b"<a>"))
    header[position] = 200
    (tmp_path / "a.aedat4").write_bytes(b"#!AER-DAT4.0\r\n" + struct.pack("<I", len(header)) + header)
    with pytest.raises(FileFormatError, match="the header is truncated or malformed"):
        read_events(tmp_path / "a.aedat4")
    assert not capfd.readouterr().err


def test_dat_layout(tmp_path):
    write_events(tmp_path / "a.dat", Events([7], [3], [2], [1], (4, 5)))
    header = b"% Data file containing CD events.\n% Version 2\n% Height 5\n% Width 4\n"
    assert (tmp_path / "a.dat").read_bytes() == header + struct.pack("<BBII", 0, 8, 7, 3 + 2 * 2**14 + 2**28)
    assert read_events(tmp_path / "a.dat").sensor_size == (4, 5)
    assert read_events(tmp_path / "a.dat", sensor_size=(9, 9)).sensor_size == (9, 9)
    with pytest.warns(UserWarning, match="sensor of 3 by 9"):
        assert read_events(tmp_path / "a.dat", sensor_size=(3, 9)).dropped == 1


@pytest.mark.parametrize(
    "gaps",
    [
        [],
        [5],
        [5, 2**32 - 2**23, 2**24],
        [2**32 - 400_000] + [0, 0, 4] * 100_000,
        [200_000] * 90_000,
        [1] * 20_000 + [2**31 + 9] * 7 + [1] * 20_000,
        [1] * 50_000 + [40 * 60 * 10**6] * 7 + [1] * 50_000,
    ],
    ids=["none", "one", "long gap", "dense wrap", "four wraps", "lull of whole wraps", "lull in a long file"],
)
def test_dat_windows(tmp_path, gaps):
    events = events_at(np.cumsum(gaps, dtype=np.int64))
    write_events(tmp_path / "a.dat", events)
    assert np.array_equal(table(read_events(tmp_path / "a.dat")), table(events))
    rng = np.random.default_rng(0)
    marks = [-5, 0, 2**32, 2**40, *rng.choice(np.append(events.t, 0), 8), *events.t[-1:]]
    for start, stop in np.sort(rng.choice(marks, (20, 2))).tolist():
        expected = table(events)[(events.t >= start) & (events.t < stop)]
        assert np.array_equal(table(read_events(tmp_path / "a.dat", start, stop)), expected)


def test_a_dat_window_takes_memory_for_the_window_alone(tmp_path):
    write_events(tmp_path / "a.dat", events_at(2**32 - 500_000 + np.arange(1_000_000)))
    tracemalloc.start()
    events = read_events(tmp_path / "a.dat", 2**32 - 50, 2**32 + 50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(events) == 100 and peak < 300_000
    assert voxelize_events(events, 4, counts=True).to_dense().sum(axis=(1, 2, 3)).tolist() == [25] * 4


def test_slight_disorder_is_not_a_wrap(tmp_path):
    records = np.zeros((90_000, 2), "<u4")
    records[:, 0] = 100 + np.arange(90_000) + np.random.default_rng(0).integers(-50, 50, 90_000)
    (tmp_path / "a.dat").write_bytes(b"% Version 2\n\0\x08" + records.tobytes())
    assert read_events(tmp_path / "a.dat", 9000, 9500).t.tolist() == [t for t in records[:, 0] if 9000 <= t < 9500]


@pytest.mark.parametrize(
    ("times", "cause"), [([-1], "subtract"), ([2**32], "subtract"), ([2, 1], "sort"), ([0, 2**32 + 5], "71 minutes")]
)
def test_times_that_dat_cannot_hold(tmp_path, times, cause):
    with pytest.raises(ValueError, match=cause):
        write_events(tmp_path / "a.dat", events_at(times))


def test_evt2_with_a_wrap_and_data_that_looks_like_a_header(tmp_path):
    on, off, trigger = 1 << 28 | 5 << 22 | 3 << 11 | 2, 1 << 22 | 7 << 11 | 6, 10 << 28
    words = [0x0A2025, 8 << 28 | 2**28 - 1, on, trigger, *[14 << 28] * 2**18, 8 << 28, off]
    header = b"% format EVT2;height=8;width=9\n% end\n"
    (tmp_path / "a.raw").write_bytes(header + np.array(words, "<u4").tobytes())
    events = read_events(tmp_path / "a.raw")
    assert table(events).tolist() == [[2**34 - 59, 3, 2, 1], [2**34 + 1, 7, 6, 0]] and events.sensor_size == (9, 8)


def test_evt3(tmp_path):
    # Time high and low, a row, one ON event, then a vector of two OFF events; then the 24-bit time wraps.
    words = [0x8FFF, 0x6005, 0x0002, 0x2803, 0x3004, 0x4005, 0x8000, 0x6001, 0x2001]
    (tmp_path / "a.raw").write_bytes(b"% evt 3.0\n% geometry 9x8\n" + np.array(words, "<u2").tobytes())
    t = 0xFFF005
    expected = [[t, 3, 2, 1], [t, 4, 2, 0], [t, 6, 2, 0], [2**24 + 1, 1, 2, 0]]
    assert table(read_events(tmp_path / "a.raw")).tolist() == expected


def test_a_missing_decoder_names_its_extra(tmp_path, monkeypatch):
    (tmp_path / "a.aedat4").write_bytes(b"#!AER-DAT4.0\r\n" + struct.pack("<II2Hi", 12, 8, 4, 4, 4))
    monkeypatch.setitem(sys.modules, "aedat", None)
    with pytest.raises(ImportError, match="extra 'events'"):
        read_events(tmp_path / "a.aedat4")


@pytest.mark.parametrize("time", ["t", "ts"])
def test_boxes(tmp_path, time):
    write_boxes(tmp_path / "a_bbox.npy", [(2**33, 1, 2, 3, 4, 1, 9)], time)
    boxes = read_boxes(tmp_path / "a_bbox.npy")
    assert boxes["t"].dtype == np.int64 and boxes.tolist() == [(2**33, 1, 2, 3, 4, 1, 9)]
    np.save(tmp_path / "a_bbox.npy", np.zeros((2, 7)))
    with pytest.raises(FileFormatError, match="not Prophesee boxes"):
        read_boxes(tmp_path / "a_bbox.npy")


@pytest.fixture
def recordings(tmp_path):
    folder = tmp_path / "train"
    folder.mkdir()
    write_events(folder / "a_td.dat", events_at(np.arange(0, 3000, 10), sensor_size=None))
    rows = [
        (2000, 290, -5, 50, 25, 1, 3),
        (500, 0, 0, 9, 9, 0, 1),  # replaced by the later box of its track
        (500, 5, 5, 10, 10, 1, 2),
        (500, 1, 2, 3, 4, 0, 1),
        (1000, 400, 0, 9, 9, 0, 1),  # off the sensor
        (9000, 0, 0, 9, 9, 0, 1),  # no events
    ]
    write_boxes(folder / "a_bbox.npy", rows, "ts")
    write_events(folder / "b_td.dat", events_at([1]))
    write_boxes(folder / "b_bbox.npy", [])
    return folder


@pytest.mark.parametrize("cached", [False, True])
def test_detection_samples(recordings, cached):
    data = DetectionDataset(recordings, 1000, 4, 2, counts=True)
    if cached:
        data.save(recordings.with_name("cache.h5"))
        recordings.rename(recordings.with_name("gone"))
        data = DetectionDataset.load(recordings.with_name("cache.h5"))
    first, second = data
    assert (first.recording, first.time, data[-1].time) == ("a", 500, 2000)
    assert first.boxes.tolist() == [[5, 5, 15, 15], [1, 2, 4, 6]] and first.labels.tolist() == [1, 0]
    assert second.boxes.tolist() == [[290, 0, 304, 20]] and (second.boxes.dtype, second.labels.dtype) == ("f4", "i8")
    assert first.voxels.to_dense().sum(axis=(1, 2, 3)).tolist() == [0, 0, 25, 25] and first.voxels.shape == (
        4,
        240,
        304,
    )
    (batch,) = torch.utils.data.DataLoader(data, 2, num_workers=1, collate_fn=collate_detections)
    assert [len(boxes) for boxes in batch.boxes] == [2, 1] and batch.features.dtype == torch.float32
    assert [batch.features[batch.coordinates[:, 0] == sample].sum() for sample in (0, 1)] == [50, 100]


def test_a_replaced_cache_is_not_mixed_with_the_old_boxes(recordings):
    path = recordings.with_name("cache.h5")
    DetectionDataset(recordings, 1000).save(path)
    data = DetectionDataset.load(path)
    data.save(path)
    assert data[0].time == 500
    for options in ({"steps": 9}, {"sensor_size": (640, 480)}):
        DetectionDataset(recordings, 1000, **options).save(path)
        with pytest.raises(FileFormatError, match="load it again"):
            data[0]


def test_a_recording_without_its_boxes_is_named(recordings):
    (recordings / "b_bbox.npy").unlink()
    with pytest.raises(FileNotFoundError, match=r"no b_bbox\.npy"):
        DetectionDataset(recordings)


@pytest.mark.parametrize(
    ("tracks", "kept"), [([0, 0, 0], [0, 1, 2]), ([0, 0, 1], [1, 2]), ([2**32 - 1] * 3, [0, 1, 2]), ([5, 5, 5], [2])]
)
def test_boxes_without_tracks_are_all_kept(recordings, tracks, kept):
    write_boxes(recordings / "a_bbox.npy", [(500, 9 * i, 0, 5, 5, i, track) for i, track in enumerate(tracks)])
    assert DetectionDataset(recordings)[0].labels.tolist() == kept


@pytest.mark.filterwarnings("error")
def test_stray_events_give_a_data_set_one_warning(recordings):
    write_events(recordings / "a_td.dat", Events([10, 20, 1900], [5, 1308, 5], [5, 5, 240], [1, 1, 1]))
    with pytest.warns(UserWarning, match=r"dropped 2 events .* a_td\.dat") as warned:
        data = DetectionDataset(recordings, 1000, steps=1)
    assert len(warned) == 1 and [sample.voxels.coordinates.tolist() for sample in data] == [[[0, 5, 5]]]


def test_boxes_beyond_the_count_are_not_passed_over(tmp_path):
    write_boxes(tmp_path / "a.npy", [(1, 1, 2, 3, 4, 1, 9)] * 3)
    (tmp_path / "a.npy").write_bytes((tmp_path / "a.npy").read_bytes().replace(b"(3,)", b"(2,)"))
    with pytest.warns(UserWarning, match=r"a\.npy: .*29 bytes"):
        read_boxes(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["index/boxes", "index/labels", "index/samples", "voxels/1"])
def test_a_cache_whose_counts_disagree(recordings, name):
    DetectionDataset(recordings, 1000).save(recordings / "cache.h5")
    with h5py.File(recordings / "cache.h5", "r+") as file:
        item = file.pop(name)
        if isinstance(item, h5py.Dataset):
            file[name] = item[:-1]
    with pytest.raises(FileFormatError, match="are listed"):
        DetectionDataset.load(recordings / "cache.h5")
