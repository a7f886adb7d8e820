import re
import struct
from pathlib import Path

import numpy as np
import pytest

from hypervox.io import FileFormatError, PointCloud, read_points, write_points

SAMPLES = Path(__file__).parent / "samples"
COLOURS = {"red": [0, 200], "green": [1, 200], "blue": [2, 200]}

pytestmark = pytest.mark.filterwarnings("error")


def read(path, head, body):
    path.write_bytes(head.encode() + (body.encode() if isinstance(body, str) else body))
    return read_points(path)


def ply(form, rows, *more):
    return "\n".join(
        [
            "ply",
            f"format {form} 1.0",
            f"element vertex {rows}",
            *(f"property float {a}" for a in "xyz"),
            *more,
            "end_header\n",
        ]
    )


def pcd(names, sizes, types, counts, data):
    return f"FIELDS {names}\nSIZE {sizes}\nTYPE {types}\nCOUNT {counts}\nWIDTH 1\nDATA {data}\n"


def entry(path, key):
    return re.search(rf"^{key} (.*)$".encode(), path.read_bytes(), re.MULTILINE)[1].decode().split()


def values(cloud):
    return {name: column.tolist() for name, column in cloud.fields.items()}


@pytest.mark.parametrize("name", ["v1.ply", "v1.pcd", "v1.csv", "v1.laz", "v2.ply", "v2.pcd", "v2.las"])
def test_each_version_of_field_names_is_read(name):
    cloud = read_points(SAMPLES / f"names_{name}")
    np.testing.assert_allclose(cloud.xyz, [[0.1, 2, 3], [4, 5, 6.5]], rtol=0, atol=1e-12)
    expected = {"Höhe ü, 100%": [0.5, -2], "_": [1, 2], "n": [[1, 2], [3, 4]]} | COLOURS
    assert values(cloud).items() >= expected.items() if ".la" in name else values(cloud) == expected


@pytest.mark.parametrize("name", ["a.ply", "a.pcd"])
def test_written_names_are_plain_and_come_back(tmp_path, name):
    names = ["a b", "a_b", "A_B", "a-b", "X", "高さ", "幅", "1st", "a%20b", "_", "two\nlines", "rgb ", "exact_x"]
    cloud = PointCloud([[0.1, 0, 0]], {name: [number] for number, name in enumerate(names)})
    write_points(path := tmp_path / name, cloud)
    words = entry(path, "FIELDS") if name == "a.pcd" else re.findall(r"property \w+ (.*)", path.read_text("latin1"))
    assert all(re.fullmatch(r"[A-Za-z]\w*", word, re.ASCII) for word in words) and words[4] == "a_b"
    assert len({word.lower() for word in words}) == len(words)
    assert values(read_points(path)) == values(cloud) and read_points(path).xyz[0, 0] == 0.1
    with pytest.raises(FileFormatError, match="version 3"):
        read(path, "", path.read_bytes().replace(b"hypervox 2", b"hypervox 3"))


@pytest.mark.parametrize("name", ["a.ply", "a.pcd"])
def test_integers_are_narrowed_for_others_and_come_back_in_their_type(tmp_path, name):
    cloud = PointCloud(np.zeros((2, 3)), {"the id": [-1, 2]} | {key: np.uint16(v) for key, v in COLOURS.items()})
    write_points(path := tmp_path / name, cloud)
    assert (
        entry(path, "SIZE") == ["4"] * 5 if name == "a.pcd" else b"int the_id\nproperty uchar red" in path.read_bytes()
    )
    assert {k: v.dtype for k, v in read_points(path).fields.items()} == {k: v.dtype for k, v in cloud.fields.items()}


@pytest.mark.parametrize("encoding", ["binary", "text", "compressed"])
def test_pcd_positions_are_float32_for_others_and_exact_for_us(tmp_path, encoding):
    xyz = np.random.default_rng(0).uniform(-80, 80, (20, 3))
    xyz[3] = np.nan
    write_points(path := tmp_path / "a.pcd", PointCloud(xyz), encoding=encoding)
    assert entry(path, "SIZE")[:3] == ["4"] * 3 and not read_points(path).fields
    np.testing.assert_array_equal(read_points(path).xyz, xyz)
    write_points(path, PointCloud(xyz.astype(np.float32)), encoding=encoding)
    assert entry(path, "SIZE") == ["4"] * 3


@pytest.mark.parametrize("origin", [(770_000.1, 6_277_000.1, 0), (2.3, 48.8, 0)])
def test_pcd_positions_on_a_map_stay_float64(tmp_path, origin):
    xyz = np.array([[0, 0, 30], [0.01, 0.01, 90]]) + origin
    with pytest.warns(UserWarning, match="Open3D"):
        write_points(path := tmp_path / "a.pcd", PointCloud(xyz))
    assert entry(path, "SIZE") == ["8"] * 3 and np.array_equal(read_points(path).xyz, xyz)


def test_exact_positions_do_not_undo_a_move(tmp_path):
    write_points(path := tmp_path / "a.pcd", PointCloud([[0.1, 0, 0]]))
    assert read(path, "", path.read_bytes().replace(struct.pack("<f", 0.1), struct.pack("<f", 5))).xyz[0, 0] == 5


@pytest.mark.parametrize("encoding", ["binary", "text", "compressed"])
def test_pcd_declares_rgb_a_float(tmp_path, encoding):
    write_points(path := tmp_path / "a.pcd", PointCloud(np.zeros((2, 3)), COLOURS), encoding=encoding)
    assert entry(path, "FIELDS")[3] == "rgb" and entry(path, "TYPE")[3] == "F" and values(read_points(path)) == COLOURS


@pytest.mark.parametrize(
    ("name", "head", "body", "fields"),
    [
        ("a.pcd", pcd("x _ y z", "4 1 4 4", "F U F F", "1 0 1 1", "binary"), struct.pack("<3f99x", 1, 2, 3), {}),
        ("a.pcd", pcd("x _ y z ok", "4 1 4 4 1", "F U F F B", "1 0 1 1 1", "ascii"), "1 2 3 1", {"ok": [1]}),
        ("a.ply", ply("ascii", 1, *["property list uint uchar _"] * 2), "1 2 3 1 0 2 0 0", {}),
        ("a.ply", ply("ascii", 1).replace("element", "Made by an exporter\nelement"), "1 2 3", {}),
        ("a.ply", ply("ascii", 1, "element face 1", "property list uchar int v"), "1\n2\n3 2 0\n0", {}),
        ("a.ply", ply("binary_big_endian", 1), struct.pack(">3fc", 1, 2, 3, b"\n"), {}),
    ],
)
def test_variants_that_the_formats_own_tools_take(tmp_path, name, head, body, fields):
    cloud = read(tmp_path / name, head, body)
    assert cloud.xyz.tolist() == [[1, 2, 3]] and values(cloud) == fields


@pytest.mark.parametrize(
    ("name", "head"),
    [("a.ply", ply("binary_little_endian", 1)), ("a.pcd", pcd("x y z", "4 4 4", "F F F", "1 1 1", "binary"))],
)
def test_a_count_that_is_too_low(tmp_path, name, head):
    with pytest.warns(UserWarning, match=f"{name}: left out 24 bytes"):
        read(tmp_path / name, head, np.ones(9, "<f4").tobytes())
    with pytest.raises(FileFormatError, match="promises 1"):
        read(tmp_path / name, re.sub(r"binary\w*", "ascii", head), "1 2 3\n4 5 6\n")


@pytest.mark.parametrize("encoding", ["binary", "text"])
def test_an_rgb_beside_the_channels_is_a_plain_field(tmp_path, encoding):
    cloud = PointCloud(np.zeros((2, 3)), {"rgb": np.uint32([7, 2**31])} | COLOURS)
    write_points(tmp_path / "a.pcd", cloud, encoding=encoding)
    assert values(read_points(tmp_path / "a.pcd")) == values(cloud)


@pytest.mark.parametrize("element", [[], ["element face 1"]], ids=["vertex", "face"])
@pytest.mark.parametrize(("kind", "code"), [("char", "b"), ("short", "h"), ("int", "i")])
@pytest.mark.parametrize(("form", "order"), [("binary_little_endian", "<"), ("binary_big_endian", ">"), ("ascii", "")])
def test_a_list_of_negative_length_is_refused(tmp_path, element, kind, code, form, order):
    head = ply(form, 1, *element, f"property list {kind} char seen")
    text = "1 2 3\n-1\n" if element else "1 2 3 -1\n"
    with pytest.raises(FileFormatError, match=r"length.*-1"):
        read(tmp_path / "a.ply", head, struct.pack(f"{order}3f{code}", 1, 2, 3, -1) + bytes(70_000) if order else text)


@pytest.mark.parametrize(
    ("name", "head"),
    [
        ("a.ply", ply("ascii", 2)),
        ("a.pcd", "FIELDS x y z\nPOINTS 2\nDATA ascii\n"),
        ("a.csv", "x y z\n"),
        ("a.pts", "2\n"),
        ("a.xyz", ""),
    ],
)
def test_files_that_were_joined_keep_their_byte_order_marks(tmp_path, name, head):
    cloud = read(tmp_path / name, "\ufeff" + head if head else "", "\ufeff1 2 3\n\ufeff4 5 6\n")
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("name", ["a.las", "a.csv"])
@pytest.mark.parametrize("field", ["\u03c3_", "a\u00b122", "b\u9ad8ZZ", "c\u00d7\u0432\u0432"])
def test_a_short_name_in_utf_8_is_not_taken_for_windows_1252(tmp_path, name, field):
    write_points(tmp_path / name, PointCloud([[1, 2, 3]], {field: [4]}))
    assert read_points(tmp_path / name).fields[field].tolist() == [4]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_header_in_either_encoding(tmp_path, encoding):
    head = ply("ascii", 1, "property float H\u00f6he").encode(encoding)
    assert list(read(tmp_path / "a.ply", "", head + b"1 2 3 4\n").fields) == ["H\u00f6he"]
