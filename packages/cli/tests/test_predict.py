import json
from pathlib import Path
from xml.etree import ElementTree

import laspy
import matplotlib
import numpy as np
import pytest

from hypervox import io, segment
from hypervox.segment.data import scans as _scans
from hypervox.segment.labelling import passes


def classes(path):
    return io.read_points(path).fields["classification"]


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(_scans, "CHUNK", 3000)
    monkeypatch.setattr(passes, "_ROWS_IN_GROUP", 3500)


def test_only_the_class_changes(run, model, cloud, small_chunks):
    header = laspy.LasHeader(version="1.2", point_format=3)
    header.offsets, header.scales = cloud.xyz[0].round(), [0.01] * 3
    header.add_extra_dim(laspy.ExtraBytesParams("extra", "f4"))
    header.vlrs.append(laspy.VLR("surveyor", 7, record_data=b"notes"))
    before, random = laspy.LasData(header), np.random.default_rng(0)
    before.xyz, before.intensity = cloud.xyz, cloud.fields["intensity"]
    before.gps_time, before.extra = random.random((2, len(cloud)))
    before.synthetic = random.integers(0, 2, len(cloud))
    before.write("in.laz")
    run("predict", model, "in.laz", "--out=out.laz")
    after = laspy.read("out.laz")
    assert (after.classification == cloud.fields["classification"]).mean() > 0.9
    assert {2, 5, 6} <= set(np.asarray(after.classification)) <= {2, 3, 4, 5, 6}
    after.classification = before.classification
    assert after.points.array.tobytes() == before.points.array.tobytes()
    assert after.header.vlrs.get_by_id("surveyor")[0].record_data == b"notes"


def test_every_format_gets_the_same_labels(run, model, cloud, small_chunks):
    cloud = io.PointCloud(cloud.xyz, {"intensity": cloud.fields["intensity"]})
    names = ["a.PLY", "b.pcd", "c.csv"]
    for name in names:
        io.write_points(name, cloud)
    io.save("d.h5", cloud)
    np.savetxt("e.pts", np.column_stack([cloud.xyz, cloud.fields["intensity"]]), header=str(len(cloud)), comments="")
    run("predict", model, *names, "d.h5", "e.pts", "--out=labelled")
    expected = segment.Labeller(model).label(cloud).fields["classification"]
    for name in (*names, "d.ply", "e.ply"):
        result = io.read_points(f"labelled/{name}")
        assert np.array_equal(result.xyz, cloud.xyz) and np.array_equal(result.fields["classification"], expected)


def test_points_without_a_position_keep_their_place_and_class(run, fails, model, cloud):
    cloud.xyz[[3, 50]], cloud.fields["classification"][[3, 50]] = np.nan, 9
    io.write_points("plain.pcd", cloud)
    cloud.grid = (100, len(cloud) // 100)
    io.write_points("organised.pcd", cloud)
    assert "plain.pcd: point 3 has a NaN" in fails("predict", model, "plain.pcd", "--out=out.pcd")
    for arguments in (["plain.pcd", "--skip-nan"], ["organised.pcd"]):
        run("predict", model, *arguments, "--out=out.pcd", "--overwrite")
        assert np.flatnonzero(classes("out.pcd") == 9).tolist() == [3, 50]
    assert io.read_points("out.pcd").grid == cloud.grid


@pytest.mark.parametrize("count", [0, 1])
def test_tiny_files(run, model, cloud, count):
    io.write_points("tiny.laz", cloud[:count])
    run("predict", model, "tiny.laz", "--out=out.laz", "--plot=tiny.png")
    assert len(classes("out.laz")) == count and Path("tiny.png").exists()


def test_a_feature_on_another_scale_gets_a_warning(run, scans, cloud, brief):
    io.write_points("lit.ply", cloud.with_fields(nir=cloud.fields["intensity"]))
    io.write_points("dim.ply", cloud.with_fields(nir=cloud.fields["intensity"] / 2000))
    io.write_points("dark.ply", cloud.with_fields(nir=cloud.fields["intensity"], intensity=np.zeros(len(cloud))))
    run("train", "lit.ply", *brief, "--features=intensity,nir")
    assert "'nir' is about" in run("predict", "model.pt", "dim.ply", "--out=out.ply").err
    assert "'intensity' is unrecorded" in run("predict", "model.pt", "dark.ply", "--out=2.ply").err
    assert "warning" not in run("predict", "model.pt", "lit.ply", "--out=3.ply").err


def test_another_unit_gets_one_warning_whose_advice_works(run, model, scans, cloud, brief):
    io.write_points("feet.ply", io.PointCloud(cloud.xyz / 0.3048, cloud.fields))
    (line,) = run("predict", model, "feet.ply", "--out=out.ply", "--quiet").err.splitlines()
    assert line.startswith("hypervox: warning: feet.ply: the points lie") and "a new model with --unit" in line
    run("train", scans / "a.laz", *brief, "--unit=m")
    assert run("predict", "model.pt", "feet.ply", "--out=2.ply", "--quiet").err.endswith("give --unit\n")
    assert not run("predict", "model.pt", "feet.ply", "--out=3.ply", "--quiet", "--unit=ft").err


def test_the_flags_of_delivery(run, model, cloud):
    cloud.fields["classification"][:100] = 9
    Path("raw/north").mkdir(parents=True)
    io.write_points("raw/north/t.copc.laz", cloud)
    Path("raw/notes.txt").write_text("flown in May")
    flags = ["--keep=9,17", "--confidence", "--field=guess", "--views=2", "--join=never"]
    assert "100 kept their class" in run("predict", model, "raw", "--out=done", *flags).out
    found = io.read_points("done/north/t.laz").fields
    expected = segment.Labeller(model, views=2).label(cloud, keep=[9], confidence=True, field="guess").fields
    assert all(np.array_equal(found[name], expected[name]) for name in ("classification", "guess", "confidence"))


def test_evaluate_counts_points(run, model, cloud):
    truth = cloud.fields["classification"]
    truth[::7], truth[truth == 5] = 1, 4
    io.write_points("in.laz", cloud)
    run("predict", model, "in.laz", "--out=out.laz")
    predicted = np.where(np.isin(classes("out.laz"), (3, 4)), 5, classes("out.laz"))
    matrix = np.array([[((truth == t) & (predicted == p)).sum() for p in (2, 5, 6)] for t in (2, 4, 6)])
    both = [((truth == t), (predicted == p) & (truth != 1)) for t, p in ((2, 2), (4, 5), (6, 6))]
    ious = [(t & p).sum() / (t | p).sum() for t, p in both]
    result = json.loads(run("evaluate", model, "in.laz", "in.laz", "--json", "--no-plot").out)
    assert result["confusion"] == (2 * matrix).tolist()
    assert [*result["iou"].values(), result["mean_iou"]] == pytest.approx([*ious, np.mean(ious)])
    lines = run("evaluate", model, "in.laz").out.splitlines()
    assert lines[2].split() == ["vegetation", f"{(truth == 4).sum():,}", f"{ious[1]:.3f}"]
    went = [((truth == 1) & (predicted == p)).sum() for p in (2, 5, 6)]
    assert list(result["unlisted"]["1"].values()) == [2 * count for count in went]
    honest = np.mean([(t & p).sum() / ((t | p).sum() + n) for (t, p), n in zip(both, went, strict=True)])
    assert result["mean_iou_with_unlisted"] == pytest.approx(honest)
    assert lines[8].split()[:4] == ["1", f"{sum(went):,}", "ground", f"{went[0] / sum(went):.0%},"]
    assert f"{honest:.3f}" in lines[9] and "--class" in lines[9]
    assert Path("confusion.png").read_bytes().startswith(b"\x89PNG")


def test_names_stay_text_in_pictures(run, scans, brief):
    names = ["$\\nosuch$", "_<b>&"]
    run("train", scans / "a.laz", *brief, f"--class={names[0]}=2", f"--class={names[1]}=5")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        run("predict", "model.pt", scans / "b.laz", "--out=out.laz", "--plot=scan.svg")
        run("evaluate", "model.pt", scans / "b.laz", "--plot=matrix.svg")
    for picture in ("scan.svg", "matrix.svg"):
        assert set(names) <= set(ElementTree.parse(picture).getroot().itertext())


def test_int8_changes_few_labels(run, model, scans):
    for precision in ("float32", "INT8"):
        run("predict", model, scans / "b.laz", f"--out={precision}.laz", f"--precision={precision}", "--confidence")
    assert (classes("float32.laz") == classes("INT8.laz")).mean() > 0.99
    assert not np.array_equal(*(io.read_points(f"{name}.laz").fields["confidence"] for name in ("float32", "INT8")))
