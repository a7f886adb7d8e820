"""Bare arrays of points, and their label files."""

import struct

import numpy as np
import pytest

from hypervox.io import FileFormatError, read_chunks, read_labels, read_points, write_labels

pytestmark = pytest.mark.filterwarnings("error")


def scan(width, count=840):
    rng = np.random.default_rng(width)
    return np.column_stack([rng.uniform(-40, 40, (count, 3)), rng.integers(0, 256, (count, width - 3))]).astype("<f4")


@pytest.mark.parametrize("width", [5, 6, 7])
def test_a_bin_of_other_columns_gets_a_warning_until_they_are_given(tmp_path, width):
    scan(width).tofile(path := tmp_path / "a.bin")
    with pytest.warns(UserWarning, match=f"a.bin: .* like {width} columns.*--columns"):
        read_points(path)
    cloud = read_points(path, columns=width)
    assert np.array_equal(np.column_stack([cloud.xyz, *cloud.fields.values()]), scan(width))
    assert [len(chunk) for chunk in read_chunks(path, 800, columns=width)] == [800, 40]


def test_usual_scans_get_no_warning(tmp_path):
    for table in (scan(4), np.zeros((840, 4), "<f4"), np.random.default_rng(0).random((840, 4), "f4")):
        table.tofile(tmp_path / "a.bin")
        assert list(read_points(tmp_path / "a.bin").fields) == ["intensity"]
    assert list(read_points(tmp_path / "a.bin", columns=4).fields) == ["intensity"]


@pytest.mark.parametrize("name", ["a.bin", "a.npy", "a.xyz"])
def test_columns_can_be_named(tmp_path, name):
    table, path = scan(4, 5), tmp_path / name
    {".bin": lambda path, table: table.tofile(path), ".npy": np.save, ".xyz": np.savetxt}[path.suffix](path, table)
    cloud = read_points(path, columns=["number", "y", "x", "z"])
    assert np.array_equal(cloud.xyz, table[:, [2, 1, 3]]) and np.array_equal(cloud.fields["number"], table[:, 0])
    with pytest.raises(FileFormatError, match="columns"):
        read_points(path, columns=3)


@pytest.mark.parametrize("columns", [2, 10**9, "xyz", 4.0, ["x", "y"], ["x", "y", "z", "z"]])
def test_bad_columns(columns):
    with pytest.raises((ValueError, TypeError), match="columns must"):
        read_points("a.bin", columns=columns)


def test_doubtful_npy_files_get_a_warning(tmp_path):
    np.save(path := tmp_path / "a.npy", scan(3).T)
    with pytest.warns(UserWarning, match="transposed"):
        read_points(path)
    with open(path, "wb") as file:
        np.save(file, scan(3))
        np.save(file, scan(3))
    with pytest.warns(UserWarning, match="bytes that follow"):
        read_points(path)


def test_label_files(tmp_path):
    write_labels(kitti := tmp_path / "0.label", [252, 40], instance=[7, 0])
    assert kitti.read_bytes() == struct.pack("<2I", 7 << 16 | 252, 40)
    assert {k: v.tolist() for k, v in read_labels(kitti).items()} == {"label": [252, 40], "instance": [7, 0]}
    write_labels(lidarseg := tmp_path / "a_lidarseg.bin", np.array([31, 0, 24]))
    assert lidarseg.read_bytes() == bytes([31, 0, 24]) and read_labels(lidarseg, 3)["label"].tolist() == [31, 0, 24]
    for fault, cause in [
        (lambda: read_labels(lidarseg, 4), "3 labels, but its scan has 4"),
        (lambda: read_points(lidarseg), "read_labels"),
        (lambda: write_labels(lidarseg, [256]), "0 to 255"),
        (lambda: write_labels(lidarseg, [1], [1]), "no instances"),
        (lambda: write_labels(kitti, [-1]), "0 to 65535"),
        (lambda: write_labels(kitti, [1, 2], [1]), "shape"),
        (lambda: write_labels(tmp_path / "a.pcd.bin", [1]), "not a label file"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fault()
