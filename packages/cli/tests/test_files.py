"""info, convert and voxelize."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from hypervox import io, quantize
from hypervox.segment.data import scans as _scans


def test_info_gathers_over_chunks(run, scans, cloud, monkeypatch):
    monkeypatch.setattr(_scans, "CHUNK", 999)
    facts = json.loads(run("info", scans / "b.laz", "--json").out)
    assert facts["points"] == len(cloud)
    assert facts["points_by_classification"] == {str(c): (cloud.fields["classification"] == c).sum() for c in (2, 5, 6)}
    for name, values in (*zip("xyz", cloud.xyz.T, strict=True), *cloud.fields.items()):
        assert facts["fields"][name] == {"type": values.dtype.name, "min": values.min(), "max": values.max()}
    assert ["points", "8,000"] in [line.split() for line in run("info", scans / "b.laz").out.splitlines()]


def test_info_on_other_kinds(run, model, cloud):
    tree = io.Hierarchy([io.Level({"pos": np.zeros((3, 3))}, parent=[0, 1, 0]), io.Level({"pos": np.zeros((2, 3))})])
    io.save("tree.h5", tree)
    io.write_nag("nag.h5", tree)
    io.save("voxels.h5", quantize.voxelize([[0.0], [0.1], [5]], 1))
    io.write_events("events.dat", io.Events([5, 9], [1, 2], [3, 4], [0, 1], (8, 6)))
    io.write_points("empty.laz", cloud[:0])
    io.write_points("odd.csv", io.PointCloud([[0, 0, np.nan], [1, 2, 3]], {"name": np.array(["a", "b"])}))
    files = ["tree.h5", "nag.h5", "voxels.h5", "events.dat", "empty.laz", "odd.csv", model]
    own, nag, voxels, events, empty, odd, checkpoint = map(json.loads, run("info", *files, "--json").out.splitlines())
    assert own["level_1"]["nodes"] == nag["level_1"]["nodes"] == voxels["voxels"] == 2
    assert (events["sensor_size"], events["fields"]["t"]["max"]) == ([8, 6], 9)
    assert (empty["points"], empty["fields"]["x"]["min"]) == (0, None)
    assert (odd["nan_points"], odd["fields"]["x"]["min"], odd["fields"]["name"]["type"]) == (1, 1, "text")
    assert checkpoint["classes"]["vegetation"] == [5, 3, 4]
    assert len(run("info", *files).out.split("\nkind ")) == len(files) + 1


def test_info_on_public_files(run, fails, real_data):
    for name, expected in json.loads((real_data / "expected.json").read_text()).items():
        if "refused" in expected:
            assert expected["refused"] in fails("info", real_data / name)
        elif not name.endswith(".aedat4"):  # it needs an extra
            facts = json.loads(run("info", real_data / name, "--json").out)
            assert facts[facts["kind"]] == expected["count"], name
    assert "Lambert-93" in run("info", real_data / "aerial/ign_77060_627760.laz").out


def test_a_chain_of_conversions_loses_nothing(run, scans, cloud, monkeypatch):
    monkeypatch.setattr(_scans, "CHUNK", 999)
    source = scans / "b.laz"
    for name, *options in (["1.las"], ["2.h5"], ["3.ply", "--encoding=text"], ["4.csv"], ["5.pcd"], ["6.LAZ"]):
        assert "8,000 points" in run("convert", source, name, *options).out
        source = name
    run("convert", source, "--out=7.laz")
    result = io.read_points("7.laz")
    np.testing.assert_allclose(result.xyz, cloud.xyz, rtol=0, atol=1e-6)
    assert all(np.array_equal(result.fields[name], values) for name, values in cloud.fields.items())


def test_what_cannot_be_converted(run, fails):
    io.write_points("gaps.pcd", io.PointCloud([[0, 0, np.nan], [1, 2, 3]]))
    assert "NaN" in fails("convert", "gaps.pcd", "out.laz")
    assert "encoding" in fails("convert", "gaps.pcd", "out.ply", "--encoding=compressed")
    assert "name one output" in fails("convert", "gaps.pcd")
    assert "also an input" in fails("convert", "gaps.pcd", "./gaps.pcd")
    assert "NaN" in fails("voxelize", "gaps.pcd", "out.laz", "--voxel-size=1")
    for command in (["convert"], ["voxelize", "--voxel-size=1"]):
        run(*command, "gaps.pcd", "out.laz", "--skip-nan", "--overwrite")
        assert io.read_points("out.laz").xyz.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("keep", ["mean", "centre", "first"])
def test_voxelize(run, scans, cloud, keep):
    size, members = np.array([3, 3, 1.5]), defaultdict(list)
    for row, cell in enumerate(np.floor(cloud.xyz / size).tolist()):
        members[tuple(cell)].append(row)
    run("voxelize", scans / "b.laz", "--voxel-size=3,3,1.5", f"--keep={keep}", "out.laz")
    result = io.read_points("out.laz")
    assert result.fields["count"].tolist() == list(map(len, members.values()))
    for voxel, (cell, rows) in enumerate(members.items()):
        points = cloud[rows[:1] if keep == "first" else rows]
        place = (np.array(cell) + 0.5) * size if keep == "centre" else points.xyz.mean(0)
        assert np.abs(result.xyz[voxel] - place).max() < 1e-3
        assert result.fields["intensity"][voxel] == points.fields["intensity"].mean().round()
        assert result.fields["classification"][voxel] == np.bincount(points.fields["classification"]).argmax()


def test_voxelize_odd_clouds(run, fails, cloud):
    fields = {"kind": [1.0, 4.0, 4.0], "name": np.array(["a", "b", "b"]), "count": [7, 7, 7], "normal": np.eye(3)}
    io.write_points("odd.csv", io.PointCloud(np.full((3, 3), 9e6), fields))
    run("voxelize", "odd.csv", "out.csv", "--voxel-size=0.001", "--label-field=kind")
    found = {name: values[0].tolist() for name, values in io.read_points("out.csv").fields.items()}
    assert found == {"kind": 4, "name": "b", "count": 7, "normal": [1 / 3] * 3, "voxel_count": 3}
    io.write_points("empty.laz", cloud[:0])
    assert "0 voxels" in run("voxelize", "empty.laz", "out.laz", "--voxel-size=1").out
    io.write_points("wide.laz", cloud)
    assert "out of range" in fails("voxelize", "wide.laz", "none.laz", "--voxel-size=1e-9")


def test_no_label_does_not_outvote_one(run):
    Path("a.csv").write_text("x,y,z,label\n0,0,0,1\n0.1,0,0,\n0.2,0,0,\n5,0,0,\n")
    run("voxelize", "a.csv", "b.csv", "--voxel-size=1")
    np.testing.assert_array_equal(io.read_points("b.csv").fields["label"], [1, np.nan])


def test_every_command_takes_the_columns_of_a_bin(run, cloud, brief):
    fields = [cloud.fields["intensity"], cloud.fields["classification"], np.zeros(len(cloud))]
    np.column_stack([cloud.xyz - cloud.xyz[0], *fields]).astype("<f4").tofile("a.bin")
    named = "--columns=x,y,z,intensity,label,ring"
    assert json.loads(run("info", "a.bin", "--json", "--columns=6").out)["points"] == len(cloud)
    assert "--columns" in run("info", "a.bin").err
    run("convert", "a.bin", "a.ply", named)
    run("voxelize", "a.bin", "thin.ply", "--voxel-size=1", named)
    run("train", "a.bin", "--val=a.bin", *brief, named)
    run("predict", "model.pt", "a.bin", "--out=out.ply", named)
    assert f"{len(cloud):,}" in run("evaluate", "model.pt", "a.bin", "--no-plot", named).out
    assert all(set(io.read_points(f"{n}.ply").fields["label"]) <= {2, 5, 6} for n in ("a", "thin", "out"))
