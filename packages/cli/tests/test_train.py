import json
from pathlib import Path

import numpy as np
import pytest
import torch

from hypervox import io


def saved(path="model.pt"):
    return torch.load(path, weights_only=True)


def same_weights(first, second):
    return all(torch.equal(tensor, second["weights"][name]) for name, tensor in first["weights"].items())


def test_the_demo_learns_and_leaves_a_labelled_file_and_a_picture(run):
    printed = run("demo", "--steps=40")
    assert "synthetic" in printed.out and "training" in printed.err
    truth, labelled = (io.read_points(f"hypervox-demo/{name}.laz") for name in ("synthetic-test", "labelled"))
    for code in (2, 5, 6):
        both = [cloud.fields["classification"] == code for cloud in (truth, labelled)]
        assert (both[0] & both[1]).sum() / (both[0] | both[1]).sum() > 0.7
    assert Path("hypervox-demo/labelled.png").read_bytes().startswith(b"\x89PNG")


def test_the_checkpoint_describes_itself(model):
    contents = saved(model)
    assert contents["version"] == 3 and contents["voxel_size"] == 0.5 and contents["architecture"] == "small"
    assert contents["classes"] == {"ground": [2], "vegetation": [5, 3, 4], "building": [6]}
    assert (contents["features"], contents["label_field"]) == (["intensity", "height"], "classification")


def test_each_code_is_a_class_and_validation_reports_it(run, scans, brief):
    out = run("train", scans / "a.laz", *brief, "--val", scans / "b.laz", "--val-every=1", "--metrics=log.jsonl").out
    assert saved()["classes"] == {"2": [2], "5": [5], "6": [6]}
    records = [json.loads(line) for line in Path("log.jsonl").read_text().splitlines()]
    assert [record["step"] for record in records] == [1, 2]
    assert all(set(record["validation"]["iou"]) == {"2", "5", "6"} for record in records)
    assert f"{records[1]['validation']['mean_iou']:.3f}" in out.splitlines()[-2]


def test_weights_follow_the_seed_and_not_the_workers_or_validation(run, scans, brief):
    watched = ["--workers=2", "--val", scans / "b.laz", "--val-every=1", "--metrics=log"]
    variants = {"plain": [], "watched": watched, "seed": ["--seed=1"], "still": ["--no-augment"]}
    for name, options in variants.items():
        run("train", scans / "a.laz", *brief, *options, f"--out={name}")
    assert [same_weights(saved("plain"), saved(name)) for name in variants] == [True, True, False, False]


def test_unlisted_codes_have_no_effect(run, cloud, brief):
    for code in (6, 9):
        codes = np.where(cloud.fields["classification"] == 6, code, cloud.fields["classification"])
        io.write_points("scan.laz", cloud.with_fields(classification=codes))
        run("train", "scan.laz", *brief, "--class=ground=2", "--class=trees=5", f"--out={code}.pt")
    assert same_weights(saved("6.pt"), saved("9.pt"))


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_follows_float32(run, scans, brief, precision):
    losses = []
    for name in ("float32", precision):
        options = ["--steps=10", "--no-augment", f"--precision={name}", "--metrics=log", "--overwrite"]
        run("train", scans / "a.laz", *brief, *options)
        losses.append([json.loads(line)["loss"] for line in Path("log").read_text().splitlines()])
    assert losses[0] != losses[1] and losses[1] == pytest.approx(losses[0], abs=0.1)
    assert losses[1][-1] < 0.8 * losses[1][0]
    assert saved()["weights"]["backbone.head.kernel"].dtype == torch.float32


def test_a_minkunet_can_be_chosen(run, scans, brief):
    run("train", scans / "a.laz", *brief, "--steps=1", "--model=minkunet14a")
    assert saved()["architecture"] == "MinkUNet14A"
    run("predict", "model.pt", scans / "b.laz", "--out=out.laz")
    assert set(io.read_points("out.laz").fields["classification"]) <= {2, 5, 6}


@pytest.mark.parametrize(
    ("blue", "options", "expected"),
    [
        (0, [], ["intensity", "height"]),
        (9, [], ["intensity", "red", "green", "blue", "height"]),
        (9, ["--features=color"], ["red", "green", "blue"]),
        (9, ["--features", "height,normal", "intensity"], ["normal", "intensity", "height"]),
        (9, ["--features=none"], []),
    ],
)
def test_features(run, cloud, brief, blue, options, expected):
    dark = np.zeros(len(cloud), np.uint16)
    io.write_points("scan.laz", cloud.with_fields(red=dark, green=dark, blue=dark + blue, normal=cloud.xyz % 1))
    run("train", "scan.laz", *brief, *options)
    assert saved()["features"] == expected
    run("evaluate", "model.pt", "scan.laz", "--no-plot")


def test_files_of_every_format_train_alike(run, cloud, brief):
    cloud = io.PointCloud(cloud.xyz, {name: cloud.fields[name] for name in ("intensity", "classification")})
    for suffix in ("las", "ply", "pcd", "csv"):
        io.write_points(f"scan.{suffix}", cloud)
    io.save("scan.h5", cloud)
    np.save("scan.npy", np.rec.fromarrays([*cloud.xyz.T, *cloud.fields.values()], names=[*"xyz", *cloud.fields]))
    for suffix in ("ply", "pcd", "csv", "h5", "npy"):
        run("train", f"scan.{suffix}", *brief, f"--out={suffix}.pt")
        assert same_weights(saved("ply.pt"), saved(f"{suffix}.pt"))
    assert f"2 {(cloud.fields['classification'] == 2).sum():,}" in run("train", "scan.las", *brief).out


def test_kitti_labels_are_found(run, cloud, brief):
    np.column_stack([cloud.xyz - cloud.xyz[0], cloud.fields["intensity"]]).astype("<f4").tofile("scan.bin")
    (cloud.fields["classification"].astype("<u4") * 100).tofile("scan.label")
    run("train", "scan.bin", *brief)
    assert (saved()["label_field"], list(saved()["classes"])) == ("label", ["200", "500", "600"])
    Path("scan.label").unlink()
    run("predict", "model.pt", "scan.bin", "--out=out/")
    assert set(io.read_points("out/scan.ply").fields["label"]) <= {200, 500, 600}


def test_float_labels_with_gaps_empty_files_and_fine_voxels_at_map_coordinates(run, cloud, brief):
    kinds = np.where(cloud.fields["classification"] == 5, np.nan, -1.0 * cloud.fields["classification"])
    io.write_points("scan.ply", cloud.with_fields(kind=kinds)[:300])
    io.write_points("empty.ply", cloud.with_fields(kind=kinds)[:0])
    run("train", "empty.ply", "scan.ply", *brief, "--label-field=kind", "--voxel-size=0.002")
    assert saved()["classes"] == {"-6": [-6], "-2": [-2]}
    run("predict", "model.pt", "scan.ply", "--out=out.ply", "--block-size=100000")
    assert set(io.read_points("out.ply").fields["kind"]) <= {-6, -2}


def test_a_class_without_points_gets_a_warning(run, scans, brief):
    assert "'water'" in run("train", scans / "a.laz", *brief, "--class=ground=2", "--class=water=9").err
