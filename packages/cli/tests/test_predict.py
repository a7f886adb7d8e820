import json
from pathlib import Path
from xml.etree import ElementTree

import laspy
import matplotlib
import numpy as np
import pytest
import torch

from hypervox import io, nn
from hypervox.cli import _labeller, _pictures, _scans
from hypervox.cli._checkpoint import Checkpoint
from hypervox.cli._features import network_input
from hypervox.cli._scene import synthetic_scene


def classes(path):
    return io.read_points(path).fields["classification"]


@pytest.fixture
def small_chunks(monkeypatch):
    for module in (_scans, _labeller):
        monkeypatch.setattr(module, "CHUNK", 3000)


def test_only_the_class_changes(run, model, cloud, small_chunks):
    header = laspy.LasHeader(version="1.2", point_format=3)
    header.offsets, header.scales = cloud.xyz[0].round(), [0.01] * 3
    header.add_extra_dim(laspy.ExtraBytesParams("extra", "f4"))
    header.vlrs.append(laspy.VLR("surveyor", 7, record_data=b"notes"))
    before, random = laspy.LasData(header), np.random.default_rng(0)
    before.xyz, before.intensity = cloud.xyz, cloud.fields["intensity"]
    before.gps_time, before.extra = random.random((2, len(cloud)))
    before.withheld = random.integers(0, 2, len(cloud))
    before.write("in.laz")
    run("predict", model, "in.laz", "--out=out.laz")
    after = laspy.read("out.laz")
    assert (after.classification == cloud.fields["classification"]).mean() > 0.9
    assert set(np.asarray(after.classification)) == {2, 5, 6}
    after.classification = before.classification
    assert after.points.array.tobytes() == before.points.array.tobytes()
    assert after.header.vlrs.get_by_id("surveyor")[0].record_data == b"notes"


def one_pass(path, cloud):
    model = Checkpoint.load(path).model
    positions, columns = cloud.xyz / 0.5, {"intensity": cloud.fields["intensity"][:, None].astype(np.float32)}
    features = model.features.of_points(positions, model.features.standardised(columns, len(cloud)))
    voxels, inputs = network_input(positions, features)
    coordinates = torch.from_numpy(np.pad(voxels.coordinates, ((0, 0), (1, 0))))
    with torch.no_grad():
        scores = nn.fuse(model.network.eval())(nn.SparseTensor(torch.from_numpy(inputs), coordinates)).F
    return scores[voxels.inverse]


@pytest.mark.parametrize(("block", "width"), [(90, 100), (32, 10)])
def test_blocks_give_the_labels_of_one_pass(run, model, small_chunks, monkeypatch, block, width):
    cloud = synthetic_scene(7, side=150, density=2)  # four receptive fields of 76 voxels, in random order
    cloud = cloud[cloud.xyz[:, 1] < width]
    cloud.xyz -= (61.3, 7.1, 3)
    io.write_points("wide.laz", cloud)
    cloud = io.read_points("wide.laz")
    expected = one_pass(model, cloud)
    run("predict", model, "wide.laz", "--out=out.laz", f"--block-size={block}")
    assert np.array_equal(classes("out.laz"), np.array([2, 5, 6])[expected.argmax(1)])
    run("predict", model, "wide.laz", "--out=bare.laz", f"--block-size={block}", "--overlap=0")
    assert not np.array_equal(classes("bare.laz"), classes("out.laz"))

    # Labels would hide a faint influence from afar, so let the last bit of a score choose the class.
    def last_bit(scores):
        return scores[:, 0].contiguous().view(torch.int32).long() & 1

    def noisy(self, *points, scores=_labeller.Labeller.scores):
        found, voxel_of_point = scores(self, *points)
        return torch.eye(3)[last_bit(found)], voxel_of_point

    monkeypatch.setattr(_labeller.Labeller, "scores", noisy)
    run("predict", model, "wide.laz", "--out=bits.laz", f"--block-size={block}")
    assert np.array_equal(classes("bits.laz") == 5, last_bit(expected).bool())


def test_every_format_gets_the_same_labels(run, model, cloud, small_chunks):
    cloud = io.PointCloud(cloud.xyz, {"intensity": cloud.fields["intensity"]})
    names = ["a.PLY", "b.pcd", "c.csv"]
    for name in names:
        io.write_points(name, cloud)
    io.save("d.h5", cloud)
    np.savetxt("e.pts", np.column_stack([cloud.xyz, cloud.fields["intensity"]]), header=str(len(cloud)), comments="")
    run("predict", model, *names, "d.h5", "e.pts", "--out=labelled")
    expected = np.array([2, 5, 6])[one_pass(model, cloud).argmax(1)]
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
        run("predict", model, *arguments, "--out=out.pcd")
        assert np.flatnonzero(classes("out.pcd") == 9).tolist() == [3, 50]
    assert io.read_points("out.pcd").grid == cloud.grid


@pytest.mark.parametrize("count", [0, 1])
def test_tiny_files(run, model, cloud, count):
    io.write_points("tiny.laz", cloud[:count])
    run("predict", model, "tiny.laz", "--out=out.laz", "--plot=tiny.png")
    assert len(classes("out.laz")) == count and Path("tiny.png").exists()


def test_a_feature_on_another_scale_gets_a_warning(run, model, scans, cloud):
    io.write_points("dim.ply", cloud.with_fields(intensity=cloud.fields["intensity"] / 2000))
    assert "'intensity'" in run("predict", model, "dim.ply", "--out=out.ply").err
    assert "warning" not in run("predict", model, scans / "b.laz", "--out=out.ply").err


def test_evaluate_counts_points(run, model, cloud):
    truth = cloud.fields["classification"]
    truth[::7], truth[truth == 5] = 1, 4
    io.write_points("in.laz", cloud)
    run("predict", model, "in.laz", "--out=out.laz")
    predicted = classes("out.laz")
    matrix = np.array([[((truth == t) & (predicted == p)).sum() for p in (2, 5, 6)] for t in (2, 4, 6)])
    both = [((truth == t), (predicted == p) & (truth != 1)) for t, p in ((2, 2), (4, 5), (6, 6))]
    ious = [(t & p).sum() / (t | p).sum() for t, p in both]
    result = json.loads(run("evaluate", model, "in.laz", "in.laz", "--json", "--no-plot").out)
    assert result["confusion"] == (2 * matrix).tolist()
    assert [*result["iou"].values(), result["mean_iou"]] == pytest.approx([*ious, np.mean(ious)])
    lines = run("evaluate", model, "in.laz").out.splitlines()
    assert lines[2].split() == ["vegetation", f"{(truth == 4).sum():,}", f"{ious[1]:.3f}"]
    assert Path("confusion.png").read_bytes().startswith(b"\x89PNG")


def test_names_stay_text_in_pictures(run, scans, brief):
    names = ["$\\nosuch$", "_<b>&"]
    run("train", scans / "a.laz", *brief, f"--class={names[0]}=2", f"--class={names[1]}=5")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        run("predict", "model.pt", scans / "b.laz", "--out=out.laz", "--plot=scan.svg")
        run("evaluate", "model.pt", scans / "b.laz", "--plot=matrix.svg")
    for picture in ("scan.svg", "matrix.svg"):
        assert set(names) <= set(ElementTree.parse(picture).getroot().itertext())


def test_the_preview_is_bounded_and_even(monkeypatch):
    monkeypatch.setattr(_pictures, "_MAX_POINTS", 2000)
    preview = _pictures.Preview()
    for chunk in range(10):
        preview.add(np.zeros((5000, 3)), np.zeros(5000), np.full(5000, chunk))
    assert np.bincount(preview._rows[:, 4].astype(int)) == pytest.approx([200] * 10, abs=60)
