"""LAS files built and taken apart byte by byte, so that laspy is not its own witness."""

import struct
from dataclasses import replace

import laspy
import numpy as np
import pytest

from hypervox.io import FileFormatError, PointCloud, load, read_chunks, read_points, save, write_chunks, write_points

XYZ = [[1, 2, 3], [4, 5, 6], [7, 8, 9.5]]
POINT_SIZES = {0: 20, 1: 28, 3: 34, 4: 57, 6: 30, 9: 59}

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(user, number, body, title=b"", extended=False, mark=0):
    return struct.pack(f"<H16sH{'Q' if extended else 'H'}32s", mark, user, number, len(body), title) + body


def descriptor(name, kind, options=0, no_data=0, low=0, high=0, scale=0.0, title=b""):
    return struct.pack("<HBB32s4xq16xq16xq16xd40x32s", 0, kind, options, name, no_data, low, high, scale, title)


def table(*descriptors):
    return record(b"LASF_Spec", 4, b"".join(descriptors))


def las(minor=4, form=6, vlrs=(), evlrs=(), extra=(b"",) * 3, flags=0, software=b"", date=(10, 2020)):
    """The points of XYZ. With the flag for waveforms, they are the first extended record."""
    size, gap = {3: 235, 4: 375}.get(minor, 227), b"" if minor else b"\xdd\xcc"
    start = size + sum(map(len, vlrs)) + len(gap)
    rows = [
        struct.pack("<3iHB", x * 100, y * 100, int(z * 100), 5, 17 if form > 5 else 9).ljust(POINT_SIZES[form], b"\0")
        for x, y, z in XYZ
    ]
    points = b"".join(row + more for row, more in zip(rows, extra, strict=True))
    end, legacy = start + len(points), 3 * (form < 6)
    head = struct.pack("<4sHH16xBB32s32sHH", b"LASF", 0, flags, 1, minor, b"", software, *date)
    head += struct.pack("<HIIBHII16x", size, start, len(vlrs), form, len(points) // 3, legacy, legacy)
    head += struct.pack("<12d", 0.01, 0.01, 0.01, 0, 0, 0, 7, 1, 8, 2, 9.5, 3)
    head += struct.pack("<Q", end if flags & 2 else 0) if minor >= 3 else b""
    head += struct.pack("<QIQQ112x", end * bool(evlrs), len(evlrs), 3, 3) if minor >= 4 else b""
    return b"".join([head, *vlrs, gap, points, *evlrs])


def read(data, name="in.las"):
    with open(name, "wb") as file:
        file.write(data)
    return read_points(name)


def written(cloud, name="out.las"):
    write_points(name, cloud)
    with open(name, "rb") as file:
        return file.read()


def patched(data, position, layout, value):
    return data[:position] + struct.pack(layout, value) + data[position + struct.calcsize(layout) :]


def entry(data, name):
    start = data.index(name.ljust(32, b"\0")) - 4
    return data[start : start + 192]


WAVES = record(b"LASF_Spec", 65535, b"samples!", extended=True)
ONES = [b"\1"] * 3
FILES = {
    "1.0": las(0, 1, [record(b"vendor", 1, b"ab", mark=0xAABB)]),
    "1.1 with a later point format": las(1, 3),
    "1.4 with counts for older readers": las(4, 1),
    "no date": las(date=(0, 0)),
    "waveforms in 1.3": las(3, 4, evlrs=[WAVES], flags=2),
    "waveforms in 1.4": las(4, 9, evlrs=[WAVES, record(b"vendor", 1, b"ab", extended=True)], flags=2),
    "Latin-1": las(
        vlrs=[record(b"Gr\xfcn", 1, b"ab", b"Scan\x99"), table(descriptor(b"H\xf6he", 1, title=b"in \xb0"))],
        evlrs=[record(b"vendor", 1, b"ab", b"Scan\x99", extended=True)],
        extra=ONES,
        software=b"Gr\xfcn",
    ),
    "texts that fill their room": las(vlrs=[record(b"u" * 16, 1, b"", b"t" * 32)], software=b"s" * 32),
    "names of classes": las(vlrs=[record(b"LASF_Spec", 0, struct.pack("<B15s", 3, b"low-veg. <0.5"))]),
    "padded keys": las(2, 1, [record(b"LASF_Projection", 34735, struct.pack("<8H8x", 1, 1, 0, 1, 3072, 0, 1, 2154))]),
    "no-data and a range": las(
        vlrs=[table(descriptor(b"depth", 4, 15, no_data=-999, low=-3, high=7, scale=0.1, title=b"below"))],
        extra=[struct.pack("<h", value) for value in (7, -999, -3)],
    ),
    "standard names": las(vlrs=[table(*(descriptor(n, 1) for n in (b"z", b"withheld", b"z")))], extra=[b"abc"] * 3),
    "bytes of type 0": las(vlrs=[table(descriptor(b"raw", 0, 24))], extra=[bytes(range(24))] * 3),
    "bytes with no descriptor": las(vlrs=[table(descriptor(b"a", 1))], extra=[bytes(range(9))] * 3),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_comes_back_byte_for_byte(name):
    cloud = read(FILES[name])
    assert cloud.xyz.tolist() == XYZ and written(cloud) == FILES[name]
    assert written(read(written(cloud, "out.laz"), "in.laz")) == FILES[name]
    save("out.h5", cloud)
    assert written(load("out.h5")) == FILES[name]


def test_names_of_extra_bytes():
    assert read(FILES["Latin-1"]).fields["Höhe"].tolist() == [1, 1, 1]
    fields = read(FILES["standard names"]).fields
    assert [fields[name][0] for name in ("withheld", "z_", "withheld_", "z__")] == [0, *b"abc"]


def test_an_edited_record_is_written_as_edited():
    cloud = read(FILES["names of classes"])
    cloud.header.vlrs[0][3] = "grass"
    assert struct.pack("<B15s", 3, b"grass") in written(cloud)


@pytest.mark.parametrize("name", ["waveforms in 1.3", "waveforms in 1.4"])
@pytest.mark.parametrize("out", ["out.las", "out.laz"])
def test_the_pointer_follows_the_waveforms(name, out):
    data = written(read(FILES[name])[:2], out)
    assert data[struct.unpack_from("<Q", data, 227)[0] :].startswith(WAVES)


def test_waveforms_that_are_elsewhere_get_a_warning():
    with pytest.warns(UserWarning, match="waveforms that are not in the file"):
        cloud = read(las(3, 4, flags=2))
    assert written(cloud) == las(3, 4)
    with pytest.warns(UserWarning, match=r"copy that to out\.wdp"):
        written(read(las(3, 4, flags=4)))


def test_several_tables_become_one():
    first, second = descriptor(b"deviation", 3), descriptor(b"confidence", 1) + descriptor(b"group", 5)
    extra = [struct.pack("<HBI", 1, 90, 70_000 + number) for number in range(3)]
    cloud = read(las(vlrs=[table(first), table(second), table(second)], extra=extra))
    assert cloud.fields["group"].tolist() == [70_000, 70_001, 70_002]
    assert written(cloud) == las(vlrs=[table(first, second)], extra=extra)


def test_descriptors_stay_and_ranges_follow_the_points():
    cloud = read(FILES["no-data and a range"]).with_fields(score=[np.nan, -2.0, 9.0])
    write_chunks("chunks.las", [cloud[:1], cloud[1:]])
    data = written(cloud)
    assert written(read_points("chunks.las"), "again.las") == data
    assert struct.unpack_from("<d16xd", entry(data, b"score"), 64) == (-2, 9) and entry(data, b"score")[3] == 6
    assert entry(written(cloud[1:]), b"depth") == descriptor(b"depth", 4, 15, -999, -3, -3, 0.1, b"below")
    assert entry(written(cloud[1]), b"depth") == descriptor(b"depth", 4, 9, -999, 0, 0, 0.1, b"below")


def test_a_scaled_float32_is_not_given_values_that_it_would_round():
    cloud = read(las(vlrs=[table(descriptor(b"a", 9, 8, scale=1.0))], extra=[bytes(4)] * 3))
    assert read(written(cloud.with_fields(a=[0.1] * 3))).fields["a"].tolist() == [0.1] * 3


@pytest.mark.parametrize("width", [1, 2, 8, 16])
def test_bytes_with_no_descriptor_keep_their_place_before_a_new_field(width):
    extra = [bytes(range(number, number + width)) for number in range(3)]
    data = written(read(las(extra=extra)).with_fields(score=np.uint8([7, 8, 9])))
    assert data.endswith(extra[2] + b"\x09") and laspy.read("out.las").score.tolist() == [7, 8, 9]
    assert read(data).fields["ExtraBytes"].tobytes() == b"".join(extra)


@pytest.mark.parametrize(
    ("fields", "byte"), [({}, 0x11), ({"return_number": [2]}, 0x22), ({"return_number": [0]}, 0x10)]
)
def test_a_new_point_is_the_last_return_of_its_pulse(fields, byte):
    assert written(PointCloud(XYZ[:1], fields))[375 + 14] == byte


@pytest.mark.parametrize("name", ["in.las", "in.laz"])
def test_a_count_that_is_too_low(name):
    data = written(PointCloud(XYZ), name)
    with pytest.warns(UserWarning, match="promises 0 points, but there are 3, which are read"):
        assert read(patched(data, 247, "<Q", 0), name).xyz.tolist() == XYZ
    with pytest.warns(UserWarning, match="promises 2 points, but there are 3"):
        assert len(read(patched(data, 247, "<Q", 2), name)) == 2
    with pytest.raises(FileFormatError, match="promises 4 points, but there are 3"):
        read(patched(data, 247, "<Q", 4), name)


def test_other_counts_and_lengths_that_disagree():
    with pytest.warns(UserWarning, match="two counts"):
        assert len(read(patched(las(4, 1), 247, "<Q", 0))) == 3
    with pytest.warns(UserWarning, match="1 extra bytes a point, but there are none"):
        assert "table" not in str(written(read(las(vlrs=[table(descriptor(b"table", 1))]))))
    for data, cause in [
        (patched(written(read(las(2, 1)), "out.laz"), 107, "<I", 0), "number is lost"),
        (las(vlrs=[table(descriptor(b"a", 3))], extra=ONES), "2 extra bytes a point, but there are 1"),
        (patched(las(vlrs=[record(b"vendor", 1, b"ab")]), 375 + 20, "<H", 9), "records should end"),
    ]:
        with pytest.raises(FileFormatError, match=cause):
            read(data)


def test_laz_of_the_first_laszip():
    data = written(read(las(2, 1)), "out.laz")
    (start,) = struct.unpack_from("<I", data, 96)
    (end,) = struct.unpack_from("<q", data, start)
    head = patched(patched(data[:start], 227 + 54, "<H", 1), 227 + 54 + 12, "<I", 0)
    assert read(head + data[start + 8 : end], "in.laz").xyz.tolist() == XYZ


@pytest.mark.parametrize("count", [0, 1, 60_000])
def test_copc_is_written_for_its_name_and_only_then(count):
    cloud = PointCloud(np.random.default_rng(0).integers(0, 999, (count, 3)), {"score": np.arange(count)})
    write_points("a.copc.laz", cloud)
    write_chunks("b.copc.laz", read_chunks("a.copc.laz", 25_000))
    with laspy.CopcReader.open("b.copc.laz") as reader:
        assert np.array_equal(reader.query()["score"], cloud.fields["score"])
    found = read_points("b.copc.laz")
    save("a.h5", found)
    assert np.array_equal(found.xyz, cloud.xyz) and b"copc" not in written(found) + written(load("a.h5"))


def test_what_a_header_cannot_hold_is_refused():
    old = read(las(2, 1))
    with pytest.raises(ValueError, match="COPC needs"):
        write_points("a.copc.laz", old)
    old.header.evlrs = [laspy.VLR("vendor", 1)]
    with pytest.raises(ValueError, match="extended records"):
        written(old)
    with pytest.raises(ValueError, match="341"):
        written(replace(old, header=None, fields={"embedding": np.zeros((3, 342), "f4")}))
