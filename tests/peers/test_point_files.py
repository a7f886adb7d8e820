"""PDAL, PCL and Open3D read our point files rightly, and we read theirs. `nox -s peers` runs these."""

import csv
import json
import shutil
import subprocess

import laspy
import numpy as np
import pyproj
import pytest

from hypervox.io import PointCloud, read_points, write_points

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("error:.*(left out|promises|describe)")]

COUNT = 200
CHANNELS = ("red", "green", "blue")
ON_A_MAP = (770_000, 6_277_000, 0)
PLY_AND_PCD = [("a.ply", "binary"), ("a.ply", "text"), ("a.pcd", "binary"), ("a.pcd", "text"), ("a.pcd", "compressed")]


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(program, *arguments):
    if shutil.which(program) is None:
        pytest.skip(f"needs {program}")
    result = subprocess.run([program, *arguments], capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def cloud(origin=(0, 0, 0), **fields):
    rng = np.random.default_rng(0)
    fields |= {name: rng.integers(0, 256, COUNT) for name in CHANNELS}
    fields |= {"Pulse width": rng.random(COUNT, "f4"), "Höhe": rng.normal(size=COUNT), "id": np.arange(COUNT)}
    return PointCloud(rng.integers(0, 90_000, (COUNT, 3)) / 1000 + origin, fields)


def through_pdal(name):
    # PDAL looks for the extra bytes of older versions only when asked.
    options = ["--readers.las.use_eb_vlr=true"] if name.endswith(("b.las", "b.laz")) else []
    run("pdal", "translate", name, "pdal.csv", "--writers.text.precision=9", *options)
    with open("pdal.csv", newline="", errors="replace") as file:
        names, *rows = csv.reader(file)
    names = [name.lower().replace(" ", "_") for name in names]
    return dict(zip(names, np.array(rows, float).reshape(-1, len(names)).T, strict=True))


def assert_close(found, expected, tolerance=1e-5):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


@pytest.mark.filterwarnings("ignore:these positions need float64")
@pytest.mark.parametrize("origin", [(0, 0, 0), ON_A_MAP])
@pytest.mark.parametrize(
    ("name", "encoding"), [*PLY_AND_PCD[:4], *((name, None) for name in ("a.las", "a.laz", "a.copc.laz", "a.csv"))]
)
def test_pdal_reads_ours(name, encoding, origin):
    ours = cloud(origin)
    if name == "a.csv":
        del ours.fields["Höhe"]
    else:
        ours.fields |= {"1st": np.ones(COUNT), "高さ": np.ones(COUNT), "a-b": np.ones(COUNT)}
    if name not in ("a.csv", "a.pcd"):
        ours.fields["wide"] = np.ones((COUNT, 2))
    write_points(name, ours, encoding=encoding)
    found = through_pdal(name)
    assert_close(np.column_stack([found[axis] for axis in "xyz"]), ours.xyz)
    assert_close(found["pulse_width"], ours.fields["Pulse width"])
    assert_close(found["id"], ours.fields["id"])
    assert name == "a.pcd" or np.array_equal(found["red"], ours.fields["red"])


@pytest.mark.parametrize("count", [0, 1])
def test_pdal_reads_the_smallest_copc(count):
    write_points("a.copc.laz", cloud()[:count])
    assert json.loads(run("pdal", "info", "--summary", "a.copc.laz"))["summary"]["num_points"] == count


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("b.las", [f"--writers.las.minor_version={minor}", "--writers.las.dataformat_id=1"]) for minor in (1, 2, 3)),
        ("b.laz", ["--writers.las.minor_version=2", "--writers.las.dataformat_id=3"]),
        ("b.laz", ["--writers.las.minor_version=4", "--writers.las.dataformat_id=7", "--writers.las.extra_dims=all"]),
        ("b.copc.laz", ["--writers.copc.extra_dims=all"]),
    ],
)
def test_pdals_las_comes_back_to_it_whole(name, options):
    ours = cloud()
    ours.header = laspy.LasHeader(version="1.4", point_format=7)
    ours.header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(pyproj.CRS("EPSG:2263+5703").to_wkt("WKT1_GDAL")))
    ours.header.global_encoding.wkt = True
    write_points("a.las", ours)
    run("pdal", "translate", "a.las", name, *options)
    theirs = read_points(name)
    assert theirs.units == pytest.approx((1200 / 3937, 1))
    write_points(f"again_{name}", theirs.with_fields(score=np.ones(COUNT)))
    before, after = through_pdal(name), through_pdal(f"again_{name}")
    assert after.keys() == {*before, "score"} and all(sorted(before[key]) == sorted(after[key]) for key in before)
    systems = [json.loads(run("pdal", "info", "--metadata", n))["metadata"]["srs"] for n in (name, f"again_{name}")]
    assert systems[0] == systems[1]


@pytest.mark.parametrize(("name", "encoding"), PLY_AND_PCD)
def test_pcl_converts_ours_and_we_read_the_result(name, encoding):
    ours = cloud()
    ours.xyz = ours.xyz.astype(np.float32).astype(float) if name == "a.ply" else ours.xyz
    write_points(name, ours, encoding=encoding)
    program, result = ("pcl_ply2pcd", "b.pcd") if name == "a.ply" else ("pcl_pcd2ply", "b.ply")
    run(program, name, result)
    found = read_points(result)
    assert_close(found.xyz, ours.xyz)
    assert_close(found.fields["Pulse_width"], ours.fields["Pulse width"])
    assert all(np.array_equal(found.fields[key], ours.fields[key]) for key in (*CHANNELS, "id"))


@pytest.mark.parametrize("form", ["0", "1", "2"])
def test_we_read_each_of_pcls_encodings(form):
    ours = cloud(descriptor=np.arange(3 * COUNT, dtype="f4").reshape(-1, 3))
    write_points("a.pcd", ours)
    run("pcl_convert_pcd_ascii_binary", "a.pcd", "b.pcd", form, "9")
    found = read_points("b.pcd")
    assert_close(found.xyz, ours.xyz)
    assert all(np.array_equal(found.fields[key], ours.fields[key]) for key in (*CHANNELS, "descriptor"))


@pytest.mark.parametrize(
    ("name", "encoding", "origin"),
    [*((*pair, (0, 0, 0)) for pair in PLY_AND_PCD), ("a.ply", "binary", ON_A_MAP), ("a.pcd", "text", ON_A_MAP)],
)
def test_open3d_reads_ours_and_we_read_its(name, encoding, origin):
    open3d = pytest.importorskip("open3d")
    ours = cloud(origin)
    write_points(name, ours, encoding=encoding)
    theirs = open3d.io.read_point_cloud(name)
    assert_close(theirs.points, ours.xyz)
    assert_close(np.asarray(theirs.colors) * 255, np.column_stack([ours.fields[key] for key in CHANNELS]))
    open3d.io.write_point_cloud(name, theirs, write_ascii=encoding == "text", compressed=encoding == "compressed")
    found = read_points(name)
    assert_close(found.xyz, ours.xyz, 1e-3)
    assert all(np.array_equal(found.fields[key], ours.fields[key]) for key in CHANNELS)
