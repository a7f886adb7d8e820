"""Damaged files either read, or raise FileFormatError naming the file, and never take much memory."""

import random
import re
import struct
import tracemalloc

import numpy as np
import pytest

from hypervox.io import (
    Events,
    FileFormatError,
    PointCloud,
    load,
    read_events,
    read_points,
    save,
    write_events,
    write_points,
)

ROUNDS = 250
CLOUD = PointCloud(
    np.arange(36).reshape(12, 3) / 4,
    {"intensity": np.arange(12), "pair": np.ones((12, 2), "f4")}
    | dict.fromkeys(("red", "green", "blue"), np.ones(12, "u1")),
)
MESH = (
    "ply\nformat {} 1.0\nelement face 2\nproperty list uchar int v\nelement vertex 2\nproperty float x\n"
    "property float y\nproperty float z\nproperty list int uchar s\nend_header\n"
)
WRITTEN = {
    "binary.ply": lambda path: write_points(path, CLOUD),
    "text.ply": lambda path: write_points(path, CLOUD, encoding="text"),
    "mesh.ply": MESH.format("binary_big_endian").encode() + struct.pack(">BiB2i" + "3fiB" * 2, 1, 0, 2, *[1] * 12),
    "text_mesh.ply": MESH.format("ascii").encode() + b"1 0\n2 0 1\n1 2 3 1 9\n4 5 6 1 9\n",
    "binary.pcd": lambda path: write_points(path, CLOUD),
    "text.pcd": lambda path: write_points(path, CLOUD, encoding="text"),
    "compressed.pcd": lambda path: write_points(path, CLOUD, encoding="compressed"),
    "text.csv": lambda path: write_points(path, CLOUD),
    "text_european.csv": b'Title;;\nX;Y;Z;note\n1,5;2;3;"a;b"\n4;5;6,25;\n',
    "text.pts": b"2\n1 2 3 4\n5 6 7 8\n",
    "a.npy": lambda path: np.save(path, CLOUD.xyz),
    "a.las": lambda path: write_points(path, CLOUD),
    "a.laz": lambda path: write_points(path, CLOUD),
    "a.copc.laz": lambda path: write_points(path, CLOUD),
    "a.dat": lambda path: write_events(path, Events(*[np.arange(12)] * 4, (12, 12))),
    "evt2.raw": b"% evt 2.0\n% geometry 64x64\n" + np.array([8 << 28, 5, 1 << 28] * 4, "<u4").tobytes(),
    "evt3.raw": b"% format EVT3;width=64;height=64\n" + np.array([0x8001, 0x6005, 2, 0x2803] * 4, "<u2").tobytes(),
    "a.h5": lambda path: save(path, CLOUD),
}
READERS = {".dat": read_events, ".raw": read_events, ".h5": load}


def sample(folder, name):
    path, source = folder / name, WRITTEN[name]
    path.write_bytes(source) if isinstance(source, bytes) else source(path)
    read = READERS.get(path.suffix, read_points)
    assert len(read(path))
    return path, path.read_bytes(), read


def mutate(data, rng):
    start = rng.randrange(min(len(data), rng.choice([400, len(data)])))
    stop = start + rng.choice([1, 1, 2, 4, 8])
    match rng.randrange(6):
        case 0:
            return data[:start] + rng.randbytes(stop - start) + data[stop:]
        case 1:
            return data[:start] + rng.choice([b"\xff", b"\0", b"\x7f"]) * (stop - start) + data[stop:]
        case 2:
            return data[:start] + data[stop:]
        case 3:
            return data[:start] + rng.choice([b"\n", b" ", b'"', b",", b"-", b"#", b"\xa0", b"\r"]) + data[start:]
        case 4 if numbers := list(re.finditer(rb"\d+", data)):
            found = rng.choice(numbers[:20])
            number = rng.choice([b"0", b"-1", b"nan", b"1e999", b"4000000000", b"9" * 18, b"9" * 40, b""])
            return data[: found.start()] + number + data[found.end() :]
    lines = data.split(b"\n")
    lines[rng.randrange(len(lines))] = rng.choice([b"", *lines])
    return b"\n".join(lines)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", WRITTEN)
def test_mutations(tmp_path, name):
    path, data, read = sample(tmp_path, name)
    rng, refused = random.Random(name), 0
    tracemalloc.start()
    try:
        for _ in range(ROUNDS):
            path.write_bytes(mutate(mutate(data, rng) if rng.random() < 0.3 else data, rng))
            try:
                read(path)
            except FileFormatError as error:
                assert str(error).startswith(f"{path}: ")
                refused += 1
        assert refused and tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", [name for name in WRITTEN if not name.startswith(("text", "evt"))])
def test_a_cut_binary_file_is_refused(tmp_path, name):
    path, data, read = sample(tmp_path, name)
    # A DAT file has no count, so only a cut inside an event shows.
    for length in range(len(data) - 1, -1, -8 if name == "a.dat" else -1 - len(data) // 100):
        path.write_bytes(data[:length])
        with pytest.raises(FileFormatError, match=name):
            read(path)


@pytest.mark.parametrize(
    "name", ["binary.ply", "text.ply", "binary.pcd", "text.pcd", "compressed.pcd", "a.las", "a.laz"]
)
def test_a_header_that_promises_too_much(tmp_path, name):
    path, data, read = sample(tmp_path, name)
    if name.startswith("a.la"):
        path.write_bytes(data[:247] + struct.pack("<Q", 10**12) + data[255:])
    else:
        path.write_bytes(re.sub(rb"(vertex|WIDTH|POINTS) 12", rb"\1 1000000000000", data))
    with pytest.raises(FileFormatError, match="promises 1000000000000"):
        read(path)
