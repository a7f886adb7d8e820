"""Folders, class maps, and the layouts of SemanticKITTI and nuScenes."""

import json
from pathlib import Path

import numpy as np
import pytest

from hypervox import io, segment

pytestmark = pytest.mark.filterwarnings("ignore:no training point is of")


def put(name, data=b""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data.encode() if isinstance(data, str) else bytes(data))


def rows_of(cloud, *more):
    return np.column_stack([cloud.xyz, cloud.fields["intensity"] / 4000, *more]).astype("<f4").tobytes()


def test_a_folder_gives_its_scans():
    for name in (
        "a/2.LAZ",
        "a/b/1.ply",
        "a/notes.txt",
        "a/.2.laz.tmp",
        "a/._2.laz",
        "a/.old/3.laz",
        "t/1.csv",
        "n/1.md",
    ):
        put(name)
    Path("a/b/loop").symlink_to(Path("a").resolve())
    assert [scan.path.as_posix() for scan in segment.find_scans(["a", "t"])] == ["a/2.LAZ", "a/b/1.ply", "t/1.csv"]
    with pytest.raises(ValueError, match="n: there is no point file"):
        segment.find_scans("n")


def test_results_stay_out_of_the_input_folder(model, cloud):
    Path("raw").mkdir()
    io.write_points("raw/a.laz", cloud)
    for out, cause in (("raw", "also an input"), ("raw/done", "lies in the input folder")):
        with pytest.raises(ValueError, match=cause):
            segment.Labeller(model).label_files("raw", out)


def test_semantic_kitti(cloud, brief):
    codes = np.select([cloud.fields["classification"] == code for code in (2, 5)], [40, 70], 252)
    for sequence in ("00", "08"):
        put(f"kitti/sequences/{sequence}/velodyne/000000.bin", rows_of(cloud))
        put(f"kitti/sequences/{sequence}/labels/000000.label", (codes | 3 << 16).astype("<u4"))
        put(f"kitti/sequences/{sequence}/voxels/000000.bin", b"123")
        put(f"kitti/sequences/{sequence}/poses.txt", "1 0 0")
    model = segment.train("kitti/sequences/00", 0.5, classes=segment.read_class_map("SemanticKITTI"), **brief)
    labeller = segment.Labeller(model)
    assert len(model.classes) == 19 and labeller.evaluate("kitti").confusion[0].sum() == 2 * (codes == 252).sum()
    expected = labeller.label("kitti/sequences/08/velodyne/000000.bin").fields["label"]
    written = labeller.label_files("kitti", "out")
    assert written == [Path(f"out/sequences/{sequence}/predictions/000000.label") for sequence in ("00", "08")]
    assert np.array_equal(np.fromfile(written[1], "<u4"), expected)
    with pytest.raises(ValueError, match="cannot hold the `confidence`"):
        labeller.label_files("kitti", "out", confidence=True)


def test_nuscenes(cloud, brief):
    codes = np.select([cloud.fields["classification"] == code for code in (2, 5)], [24, 30], 28).astype(np.uint8)
    scan, labels = "samples/LIDAR_TOP/n015__LIDAR_TOP__1.pcd.bin", "lidarseg/v1.0-mini/3f9a_lidarseg.bin"
    for name in (f"nu/{scan}", "nu/sweeps/LIDAR_TOP/2.pcd.bin", "alone/a.pcd.bin"):
        put(name, rows_of(cloud, codes * 0))
    for name in (f"nu/{labels}", "alone/a_lidarseg.bin"):
        put(name, codes)
    samples = [{"token": "3f9a", "filename": scan}, {"token": "77", "filename": "samples/CAM_FRONT/1.jpg"}]
    put("nu/v1.0-mini/sample_data.json", json.dumps(samples))
    put("nu/v1.0-mini/lidarseg.json", json.dumps([{"token": "3f9a", "sample_data_token": "3f9a", "filename": labels}]))
    assert [np.array_equal(s.read().fields["label"], codes) for s in segment.find_scans(["nu", "alone"])] == [True] * 2
    labeller = segment.Labeller(segment.train("nu", 0.5, classes=segment.read_class_map("nuscenes"), **brief))
    assert labeller.label_files("nu", "out") == [Path("out/3f9a_lidarseg.bin")]
    assert np.array_equal(np.fromfile("out/3f9a_lidarseg.bin", np.uint8), labeller.label(f"nu/{scan}").fields["label"])
    put(f"nu/{labels}", codes[1:])
    with pytest.raises(io.FileFormatError, match=r"3f9a_lidarseg\.bin: has"):
        labeller.evaluate("nu")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("map.yaml", "# mine\nno: 2\nhaie basse: [5, 3, 010]\n"),
        ("map.YML", "\ufeffno: [2]\r\n\r\nhaie basse: 5, 3,10\r\n"),
        ("map.JSON", '\ufeff{\n\t"no": 2,\n\t"haie basse": [5, 3, 10]}'),
        (
            "kitti.yaml",
            "labels: {0: unlabeled, 2: no, 3: x, 5: haie basse, 10: y}\nlearning_map: {0: 0, 2: 1, 3: 2, 5: 2, 10: 2}\n"
            "learning_map_inv: {0: 0, 2: 5, 1: 2}\nlearning_ignore: {0: True, 1: False, 2: False}\n",
        ),
    ],
)
def test_class_maps(name, text):
    put(name, text)
    assert list(segment.read_class_map(name).items()) == [("no", (2,)), ("haie basse", (5, 3, 10))]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "name and codes"),
        ("ground=2", "name and codes"),
        ("a: 2\na: 3", "'a' is given twice"),
        ("2: ground", "codes of '2' must be whole"),
        ("a: [2.5]", "must be whole"),
        ("a: [2", "not a class map"),
        ("learning_map: {1: 1}", "lacks 'learning_map_inv'"),
    ],
)
def test_bad_class_maps(text, cause):
    put("map.yaml", text)
    with pytest.raises(io.FileFormatError, match=f"map.yaml: .*{cause}"):
        segment.read_class_map("map.yaml")
