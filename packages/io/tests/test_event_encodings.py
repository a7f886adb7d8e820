"""Recordings built byte by byte, from what the makers' own software reads."""

import struct

import numpy as np
import pytest

from hypervox.io import FileFormatError, read_events
from hypervox.io.events import aedat, raw

KINDS = {"y": 0, "em_y": 1, "x": 2, "base": 3, "v12": 4, "v8": 5, "low": 6, "more4": 7, "high": 8, "trigger": 10}
KINDS |= {"other": 14, "more12": 15}


@pytest.fixture
def read(tmp_path):
    def run(name, *parts, **options):
        (tmp_path / name).write_bytes(b"".join(part.encode() if isinstance(part, str) else part for part in parts))
        return read_events(tmp_path / name, **options)

    return run


def rows(events):
    return list(zip(*(getattr(events, name).tolist() for name in "txyp"), strict=True))


def evt3(text):
    words = (word.split("=") for word in text.split())
    return b"".join(struct.pack("<H", KINDS[kind] << 12 | int(value)) for kind, value in words)


def evt2(*events):
    return b"".join(struct.pack("<II", 8 << 28 | t >> 6, p << 28 | t % 64 << 22 | x << 11 | y) for t, x, y, p in events)


def dat(*events):
    return b"".join(struct.pack("<II", t, x | y << 14 | p << 28) for t, x, y, p in events)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("y=443 high=1 low=0 x=35 y=442 x=36", [(4096, 36, 442, 0)]),
        ("high=4085 low=0 y=1 x=1 high=11 low=0 x=2", [(4085 << 12, 1, 1, 0), (2**24 + (11 << 12), 2, 1, 0)]),
        ("high=9 low=5 y=1 high=8 x=2", [(8 << 12, 2, 1, 0)]),
        ("high=1 low=3000 y=1 x=1 high=1 x=2 high=2 x=2051", [(7096, 1, 1, 0), (7096, 2, 1, 0), (8192, 3, 1, 1)]),
        (
            "high=0 low=9 y=4 trigger=1 other=20 more12=1 more12=2 more4=3 base=2112 v12=1 v12=2 v8=3968",
            [(9, 64, 4, 1), (9, 77, 4, 1), (9, 95, 4, 1)],
        ),
        ("high=0 y=4 v12=7 base=8 x=2049 v12=1", [(0, 1, 4, 1), (0, 8, 4, 0)]),
        ("high=0 em_y=4 x=1 y=2053 x=2", [(0, 2, 5, 0)]),
        ("y=1 low=1 x=1", []),
    ],
    ids=["no row", "wrap in a gap", "step back", "repeated high", "vectors", "no base", "exposure", "no time"],
)
def test_evt3(read, words, expected):
    assert rows(read("a.raw", "% evt 3.0\n% end\n", evt3(words))) == expected


def word_by_word(words):
    high = row = column = None
    low = laps = 0
    for kind, value in (divmod(word, 4096) for word in words):
        if kind == 8:
            laps += high is not None and high - value >= 2048
            low, high = low if value == high else 0, value
        elif high is None:
            continue
        elif kind == 6:
            low = value
        elif kind in (0, 1):
            row = None if kind else value % 2048
        elif kind == 3:
            polarity, column = divmod(value, 2048)
        elif kind == 2 and row is not None:
            yield (laps * 4096 + high) * 4096 + low, value % 2048, row, value // 2048
        elif kind in (4, 5) and column is not None:
            for bit in range(12 if kind == 4 else 8):
                if value >> bit & 1 and row is not None:
                    yield (laps * 4096 + high) * 4096 + low, column, row, polarity
                column += 1


@pytest.mark.parametrize("block", [1, 7, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_evt3_equals_decoding_word_by_word(read, monkeypatch, block, seed):
    monkeypatch.setattr(raw, "_BLOCK", block)
    rng = np.random.default_rng(seed)
    kinds = rng.choice([*range(16), 0, 0, 2, 2, 4, 4], 600)
    words = kinds << 12 | np.where(kinds == 8, rng.choice([0, 1, 2048, 4095], 600), rng.integers(0, 4096, 600))
    expected = list(word_by_word(words.tolist()))
    assert len(expected) > 300 and rows(read("a.raw", "% evt 3.0\n% end\n", words.astype("<u2").tobytes())) == expected


def test_evt2_that_starts_before_its_first_time(read):
    events = read("a.raw", "% evt 2.0\n% end\n", struct.pack("<I", 1 << 28), evt2((2**34 - 5, 1, 2, 1), (3, 4, 5, 0)))
    assert rows(events) == [(2**34 - 5, 1, 2, 1), (2**34 + 3, 4, 5, 0)]


@pytest.mark.parametrize(
    ("header", "is_evt3", "size"),
    [
        ("% integrator_name Prophesee\n% system_ID 21\n", False, (640, 480)),
        ("% system_ID 48\n", True, (1280, 720)),
        ("% evt 2.0\n% system_ID 49\n", False, (1280, 720)),
        ("% evt 3.0\n% plugin_name hal_plugin_imx636_evk4\n", True, (1280, 720)),
        ("% evt 3.0\n% camera_integrator_name Other\n% system_ID 49\n", True, None),
        ("% format EVT3;width=9;height=8\n% geometry 9x8\n% system_ID 21\n", True, (9, 8)),
    ],
)
def test_what_a_raw_header_implies(read, header, is_evt3, size):
    events = read("a.raw", header, evt3("high=0 low=70 y=2 x=3") if is_evt3 else evt2((70, 3, 2, 0)))
    assert rows(events) == [(70, 3, 2, 0)] and events.sensor_size == size


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("% evt 2.1\n", "EVT2.1 is not supported"),
        ("% format EVT21;height=320;width=320\n% system_ID 21\n", "EVT21 is not supported"),
        ("% integrator_name Other\n% system_ID 21\n", "does not name the encoding"),
        ("% format EVT2;width=9;height=8\n% geometry 8x9\n", "choose one with sensor_size"),
        ("", "not a Prophesee recording"),
    ],
)
def test_raw_headers_that_are_refused(read, header, cause):
    with pytest.raises(FileFormatError, match=cause):
        read("a.raw", header, bytes(16))


def test_dat_with_no_header(read):
    events = [(5, 3, 2, 1), (9, 1279, 719, 0)]
    assert rows(read("a.dat", dat(*events))) == events
    for other in (b"", b"1.0 2.0\n3.0 4.0\n", np.arange(9.0).tobytes(), np.arange(40, 0, -1, "<u4").tobytes()):
        with pytest.raises(FileFormatError, match="not a Prophesee recording"):
            read("a.dat", other)


def aedat4(kinds, packets, is_closed=False):
    size = '<node name="info"><attr key="sizeX" type="int">9</attr><attr key="sizeY" type="int">8</attr></node>'
    nodes = "".join(
        f'<node name="{number}"><attr key="typeIdentifier" type="string">{kind}</attr>{size}</node>'
        for number, kind in enumerate(kinds)
    )
    text = f'<dv version="2.0"><node name="outInfo">{nodes}</node></dv>'.encode()
    body = b"".join(struct.pack("<iII", stream, len(data) + 4, len(data)) + data for stream, data in packets)
    end = 18 + 45 + len(text) + len(body) if is_closed else -1
    # A FlatBuffers table of the description and the end of the packets.
    header = struct.pack("<I4s5H6xiIqI", 24, b"IOHE", 10, 16, 0, 8, 4, 16, 12, end, len(text)) + text + b"\0"
    return b"#!AER-DAT4.0\r\n" + struct.pack("<I", len(header)) + header + body + b"an index" * is_closed


def packet(*events):
    start = struct.pack("<I4s3H2xiII", 16, b"EVTS", 6, 8, 4, 8, 4, len(events))
    return start + b"".join(struct.pack("<qhh?3x", *event) for event in events)


@pytest.mark.parametrize("is_closed", [False, True])
@pytest.mark.parametrize("piece", [1, 1000])
def test_aedat4_with_a_stream_that_the_decoder_does_not_know(read, monkeypatch, is_closed, piece):
    monkeypatch.setattr(aedat, "_PIECE", piece)
    packets = [(1, packet((5, 1, 2, 1))), (0, b"boxes"), (2, packet((5, 7, 7, 1))), (1, packet((6, 3, 4, 0)))]
    data = aedat4(["BBOX", "EVTS", "EVTS"], packets, is_closed)
    assert rows(read("a.aedat4", data, stream=1)) == [(5, 1, 2, 1), (6, 3, 4, 0)]
    with pytest.raises(FileFormatError, match=r"a\.aedat4: holds the event streams \[1, 2\]"):
        read("a.aedat4", data)
    with pytest.raises(FileFormatError, match="stream 2, which the header does not list"):
        read("a.aedat4", aedat4(["BBOX", "EVTS"], packets, is_closed))


def test_aedat4_with_a_frame_of_16_bits(read):
    slots = struct.pack("<13H2x", 26, 16, 0, 0, 0, 0, 0, 12, 8, 10, 0, 0, 4)
    frame = struct.pack("<I4s", 36, b"FRME") + slots + struct.pack("<iIhhb3xIH", 28, 12, 1, 1, 2, 2, 513)
    assert rows(read("a.aedat4", aedat4(["FRME", "EVTS"], [(0, frame), (1, packet((6, 3, 4, 0)))]))) == [(6, 3, 4, 0)]


def test_an_aedat4_packet_that_claims_more_events_than_it_holds(read):
    with pytest.raises(FileFormatError, match=r"a\.aedat4"):
        read("a.aedat4", aedat4(["EVTS"], [(0, packet((5, 1, 2, 1), (6, 1, 2, 1))[:-16])]))


STRAYS = [(1, 8, 7, 1), (2, 9, 0, 1), (3, 0, 8, 1), (4, 0, 0, 0)]


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("a.dat", ["% Width 9\n% Height 8\n\0\x08", dat(*STRAYS)]),
        ("a.raw", ["% evt 2.0\n% geometry 9x8\n", evt2(*STRAYS)]),
        ("a.raw", ["% evt 3.0\n% geometry 9x8\n", evt3("high=0 low=1 y=7 base=2056 v12=3 y=8 x=0 low=4 y=0 x=0")]),
        ("a.aedat4", [aedat4(["EVTS"], [(0, packet(*STRAYS))])]),
    ],
    ids=["dat", "evt2", "evt3", "aedat4"],
)
def test_stray_events_are_dropped_and_counted(read, name, parts):
    with pytest.warns(UserWarning, match=f"{name}: dropped 2 events outside the sensor of 9 by 8"):
        events = read(name, *parts)
    assert rows(events) == [STRAYS[0], STRAYS[3]] and events.dropped == 2
    assert read(name, *parts, start=4).dropped == 0


def test_a_wrong_sensor_size_is_not_taken_for_strays(read):
    with pytest.raises(FileFormatError, match=r"x up to 999 .* width 304"):
        read("a.dat", dat(*((x, x, 0, 1) for x in range(1000))), sensor_size=(304, 240))
