import json
import multiprocessing
import signal
import struct
import subprocess
import sys
from dataclasses import replace

import laspy
import numpy as np
import pytest

from hypervox.io import FileFormatError, PointCloud, atomic_write, read_chunks, read_points, write_chunks, write_points

pytestmark = pytest.mark.filterwarnings("ignore:these positions need float64")

FORMATS = [("ply", None), ("ply", "text"), ("pcd", None), ("pcd", "text"), ("pcd", "compressed")]
FORMATS += [("csv", None), ("las", None), ("LAZ", None)]


def survey(count=50):
    rng = np.random.default_rng(0)
    fields = {name: rng.integers(0, 256, count, "u1") for name in ("red", "green", "blue", "classification")}
    fields |= {
        "intensity": rng.random(count, "f4"),
        "Höhe ü, 100%": np.where(rng.random(count) < 0.2, np.nan, rng.normal(size=count)),
        "=1+1": rng.integers(-9, 9, count, "i2"),
        "stamp": rng.integers(2**60, 2**62, count),
        "hash": rng.integers(2**63, 2**64, count, "u8"),
        "moving": rng.random(count) < 0.5,
        "descriptor": rng.random((count, 5), "f4"),
        "gps_time": rng.integers(0, 9, (count, 2)),
    }
    return PointCloud(rng.uniform(0, 900, (count, 3)) + np.array([770_000, 6_277_000, 0]), fields)


def las_file(path, point_format=3, count=300):
    rng = np.random.default_rng(point_format)
    header = laspy.LasHeader(point_format=point_format, version="1.4")
    header.scales, header.offsets = np.array([0.01, 0.01, 0.25]), np.array([7e5, 6e6, 0])
    scaled = laspy.ExtraBytesParams("depth", "i2", scales=np.array([0.1]), offsets=np.array([5.0]))
    header.add_extra_dims([scaled, laspy.ExtraBytesParams("normal", "3f4")])
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["synthetic"]'))
    dtype = header.point_format.dtype()
    records = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype).copy()
    records["normal"] = rng.random((count, 3))
    las = laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))
    las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("note", 1, "", b"kept")])
    las.write(path)
    return path


def test_public_files_give_their_values(real_data):
    for name, expected in json.loads((real_data / "expected.json").read_text()).items():
        if "refused" in expected:
            with pytest.raises(FileFormatError, match=expected["refused"]):
                read_points(real_data / name)
        elif name.startswith("formats/"):
            xyz = read_points(real_data / name).xyz
            assert len(xyz) == expected["count"], name
            if len(xyz):
                bounds = [expected["min"], expected["max"]]
                np.testing.assert_allclose([xyz.min(0), xyz.max(0)], bounds, rtol=0, atol=1e-6, err_msg=name)
    assert len(read_points(real_data / "street/kitti_000000.bin")) == 124_668
    assert "Lambert-93" in read_points(real_data / "aerial/ign_77050_627760.laz").crs
    colours = [read_points(real_data / f"formats/pcd/pypcd4_{kind}.pcd").fields["red"] for kind in ("ascii", "binary")]
    assert np.array_equal(*colours)


@pytest.mark.parametrize(("suffix", "encoding"), FORMATS)
@pytest.mark.parametrize("count", [0, 1, 50])
def test_every_field_and_millimetre_survives(tmp_path, suffix, encoding, count):
    cloud, path = survey(count), tmp_path / f"cloud.{suffix}"
    write_points(path, cloud, encoding=encoding)
    found = read_points(path)
    np.testing.assert_allclose(found.xyz, cloud.xyz, rtol=0, atol=1e-6 if suffix in ("las", "LAZ") else 0)
    for name, values in cloud.fields.items():
        np.testing.assert_equal(found.fields[name].tolist(), values.tolist(), name)


@pytest.mark.parametrize(("suffix", "encoding"), FORMATS)
def test_organised_clouds_keep_their_nan_rows(tmp_path, suffix, encoding):
    xyz, path = np.arange(18.0).reshape(6, 3), tmp_path / f"cloud.{suffix}"
    xyz[4] = np.nan
    cloud = PointCloud(xyz, grid=(2, 3), viewpoint=(1, 2, 3, 0, 1, 0, 0))
    if suffix in ("las", "LAZ"):
        with pytest.raises(ValueError, match="row 4"):
            write_points(path, cloud)
        return
    write_points(path, cloud, encoding=encoding)
    found = read_points(path)
    np.testing.assert_array_equal(found.xyz, xyz)
    assert (found.grid, found.viewpoint) == ((cloud.grid, cloud.viewpoint) if suffix == "pcd" else (None, None))


@pytest.mark.parametrize("point_format", range(11))
def test_las_records_and_header_come_back_bit_for_bit(tmp_path, point_format):
    source = las_file(tmp_path / "in.laz", point_format)
    write_points(tmp_path / "whole.las", read_points(source))
    write_chunks(tmp_path / "chunks.las", read_chunks(source, 128))
    for name in ("whole.las", "chunks.las"):
        before, after = laspy.read(source), laspy.read(tmp_path / name)
        assert after.points.array.tobytes() == before.points.array.tobytes()
        assert after.evlrs[0].record_data == b"kept" and read_points(tmp_path / name).crs == 'PROJCS["synthetic"]'


def test_a_file_can_be_relabelled_in_place_in_chunks(tmp_path):
    path = las_file(tmp_path / "tile.laz")
    before = laspy.read(path)
    assert [len(chunk) for chunk in read_chunks(path, 128)] == [128, 128, 44]
    write_chunks(path, (chunk.with_fields(classification=np.full(len(chunk), 6)) for chunk in read_chunks(path, 128)))
    before.classification[:] = 6
    assert laspy.read(path).points.array.tobytes() == before.points.array.tobytes()


def test_other_formats_work_in_chunks(tmp_path):
    write_points(tmp_path / "in.ply", survey())
    write_chunks(tmp_path / "out.pcd", read_chunks(tmp_path / "in.ply", 7))
    assert np.array_equal(read_points(tmp_path / "out.pcd").xyz, survey().xyz)
    with pytest.raises(ValueError, match="only some of the chunks"):
        write_chunks(tmp_path / "out.pcd", [survey(), survey().with_fields(more=np.zeros(50))])


def test_edited_las_clouds_lose_nothing(tmp_path):
    cloud = read_points(las_file(tmp_path / "in.las"))
    edited = replace(cloud, xyz=cloud.xyz / 1000 + 0.0037).with_fields(
        depth=np.full(300, 1e6), user_data=np.arange(300)
    )
    del edited.fields["normal"]
    write_points(tmp_path / "out.las", edited)
    found = read_points(tmp_path / "out.las")
    assert np.abs(found.xyz - edited.xyz).max() <= 5e-4 and found.fields.keys() == edited.fields.keys()
    assert found.fields["user_data"].tolist() == list(range(300)) and (found.fields["depth"] == 1e6).all()


def test_values_that_fit_return_from_a_stand_in_to_the_standard_dimension(tmp_path):
    path = tmp_path / "a.las"
    write_points(path, PointCloud([[0, 0, 0]], {"classification": [-1.0], "intensity": [0.5]}))
    write_points(path, read_points(path).with_fields(classification=[6]))
    assert laspy.read(path).classification.tolist() == [6] and read_points(path).fields["intensity"].tolist() == [0.5]


def test_what_las_cannot_hold_is_refused_and_the_old_file_stays(tmp_path):
    path = las_file(tmp_path / "in.las")
    cloud, old = read_points(path), path.read_bytes()
    high = cloud.with_fields(classification=np.full(300, 64))
    for chunks, cause in [
        ([high], "up to 31"),
        ([cloud, high], "0 to 31"),
        ([cloud, replace(cloud, xyz=cloud.xyz + 0.1)], "scale and offset"),
        ([cloud.with_fields(name=np.full(300, "a"))], "write CSV"),
        ([cloud.with_fields(**{"n" * 33: np.zeros(300)})], "32 bytes"),
        ([PointCloud([[0, 0, 0], [1e9, 0, 0]])], "apart"),
    ]:
        with pytest.raises(ValueError, match=cause):
            write_chunks(path, chunks)
        assert path.read_bytes() == old and list(tmp_path.iterdir()) == [path]


def count_points(path):
    cloud = read_points(path)
    write_points(path, cloud)
    return len(cloud)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_laz_works_after_a_fork(tmp_path):
    path = las_file(tmp_path / "tile.laz", count=60_000)
    assert count_points(path) == 60_000
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_points, [path]).get(60) == 60_000


@pytest.mark.parametrize("order", ["<", ">", "text"])
def test_ply_with_lists_before_and_among_the_vertices(tmp_path, order):
    name = {"<": "binary_little_endian", ">": "binary_big_endian", "text": "ascii"}[order]
    header = (
        f"ply\r\nformat {name} 1.0\r\nelement face 2\r\nproperty list ushort int corners\r\nelement vertex 2\r\n"
        "property float x\r\nproperty list uchar short pair\r\nproperty double y\r\nproperty list uchar int seen\r\n"
        "property short z\r\nend_header\r\n"
    )
    rows = [("Hi", 1, 7), ("H2i", 2, 7, 8), ("fB2hdBih", 1.5, 2, 3, 4, 2.5, 1, 9, -3), ("fB2hdBh", 4, 2, 5, 6, 5, 0, 6)]
    body = [
        " ".join(map(str, row)).encode() + b"\n" if order == "text" else struct.pack(order + f, *row)
        for f, *row in rows
    ]
    (tmp_path / "a.ply").write_bytes(header.encode() + b"".join(body))
    with pytest.warns(UserWarning, match="'seen'"):
        cloud = read_points(tmp_path / "a.ply")
    assert cloud.xyz.tolist() == [[1.5, 2.5, -3], [4, 5, 6]] and cloud.fields["pair"].tolist() == [[3, 4], [5, 6]]


def test_pcd_padding_and_packed_colour(tmp_path):
    header = b"FIELDS x y z _ rgba _\nSIZE 4 4 4 1 4 1\nTYPE F F F U U U\nCOUNT 1 1 1 4 1 2\nWIDTH 1\nDATA binary\n"
    (tmp_path / "a.pcd").write_bytes(header + struct.pack("<3f4xI2x", 1, 2, 3, 0x0A0B0C0D))
    fields = read_points(tmp_path / "a.pcd").fields
    assert {name: values.item() for name, values in fields.items()} == {"red": 11, "green": 12, "blue": 13, "alpha": 10}


@pytest.mark.parametrize("place", ["velodyne", "labels"])
def test_kitti_scans_find_their_labels(tmp_path, place):
    for folder in ("velodyne", "labels"):
        (tmp_path / folder).mkdir()
    np.arange(8, dtype="<f4").tofile(scan := tmp_path / "velodyne/0.bin")
    np.array([40, 10 | 7 << 16], "<u4").tofile(tmp_path / place / "0.label")
    fields = {name: values.tolist() for name, values in read_points(scan).fields.items()}
    assert fields == {"intensity": [3, 7], "label": [40, 10], "instance": [0, 7]}
    (tmp_path / place / "0.label").write_bytes(bytes(4))
    with pytest.raises(FileFormatError, match=r"0\.label: has 1 labels"):
        read_points(scan)


def test_nuscenes_and_npy(tmp_path):
    table = np.arange(20, dtype="<f4").reshape(4, 5)
    table.tofile(tmp_path / "a.pcd.bin")
    assert read_points(tmp_path / "a.pcd.bin").fields["ring"].tolist() == [4, 9, 14, 19]
    for array, name in [
        (np.asfortranarray(table.astype(">i2")), "column_5"),
        (table.reshape(2, 2, 5), "column_5"),
        (np.rec.fromarrays(table.T, names="X,Y,Z,a,b"), "b"),
    ]:
        np.save(tmp_path / "a.npy", array)
        cloud = read_points(tmp_path / "a.npy")
        assert cloud.xyz.tolist() == table[:, :3].tolist() and cloud.fields[name].tolist() == [4, 9, 14, 19]


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}, {}, {}]]))
    with pytest.raises(FileFormatError, match="Python objects"):
        read_points(tmp_path / "a.npy")


def test_missing_files_and_unknown_formats(tmp_path):
    for name in ("a.laz", "a.ply", "a.npy", "a.csv", "a.e57"):
        with pytest.raises(FileNotFoundError, match=name):
            read_points(tmp_path / name)
    (tmp_path / "a.e57").touch()
    with pytest.raises(FileFormatError, match="unknown point format"):
        read_points(tmp_path / "a.e57")
    with pytest.raises(ValueError, match="must end in"):
        write_points(tmp_path / "a.e57", survey())
    with pytest.raises(FileNotFoundError, match=r"nowhere.a\.ply"):
        write_points(tmp_path / "nowhere/a.ply", survey())


def test_atomic_write_keeps_links_and_permissions(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    (tmp_path / "file").chmod(0o640)
    (tmp_path / "link").symlink_to("file")
    with atomic_write(tmp_path / "link") as file:
        file.write(b"new")
    assert (tmp_path / "file").read_bytes() == b"new" and (tmp_path / "file").stat().st_mode & 0o777 == 0o640


def test_a_kill_leaves_the_old_file_whole(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    script = (
        "import os, signal, hypervox.io\nwith hypervox.io.atomic_write('file') as file:\n"
        "    file.write(bytes(100_000))\n    os.kill(os.getpid(), signal.SIGKILL)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    assert (tmp_path / "file").read_bytes() == b"old"
