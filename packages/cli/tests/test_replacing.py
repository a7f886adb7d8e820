"""No command, and no function behind one, replaces a file unasked, nor ever an input or a file of another kind."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from hypervox import io, segment

CHECKPOINT = Path(__file__).parent / "data" / "checkpoint_v2.pt"
PHOTO = b"\x89PNG\r\n an orthophoto"
TRAIN = "train in.laz --voxel-size=1 --steps=1 --crop-voxels=100 --quiet"


@pytest.fixture(autouse=True)
def files(_in_an_empty_folder):
    cloud = segment.synthetic_scene(0, side=8, density=3)
    for name in ("in.laz", "scan.laz", "scan.ply", "scan.csv"):
        io.write_points(name, cloud)
    io.save("cloud.h5", cloud)
    io.save("events.h5", io.Events([1], [1], [1], [1]))
    io.write_nag("nag.h5", segment.partition(cloud))
    np.ones((9, 4), np.float32).tofile("sweep.bin")
    io.write_labels("sweep.label", [2] * 9)
    shutil.copy(CHECKPOINT, "ours.pt")
    torch.save({"weight": torch.ones(3)}, "theirs.pt")
    Path("photo.png").write_bytes(PHOTO)
    Path("notes.txt").write_text("my notes\n")
    Path("budget.csv").write_text("item,cost\nrent,5\n")
    Path("run.log").write_text('{"version": 1, "step": 1}\n')
    for name in ("misnamed.png", "misnamed.onnx", "misnamed.ply"):
        shutil.copy("scan.laz", name)
    os.symlink("sweep.bin", "link.pt")
    os.link("in.laz", "twin.laz")


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"{TRAIN} --out {name}"
            for name in ("scan.laz", "sweep.bin", "theirs.pt", "link.pt", "run.log", "notes.txt")
        ),
        *(f"{TRAIN} --metrics {name}" for name in ("scan.laz", "scan.csv", "ours.pt", "notes.txt")),
        "predict aerial in.laz --out budget.csv",
        "predict aerial in.laz --out misnamed.ply",
        "predict aerial in.laz --out twin.laz",
        "predict aerial in.laz --out new.laz --plot misnamed.png",
        "predict aerial in.laz --out misnamed.laz --plot",
        "predict aerial sweep.bin --out sweep.label",
        "evaluate aerial in.laz --plot misnamed.png",
        "export aerial --out misnamed.onnx",
        "convert in.laz nag.h5",
        "convert in.laz budget.csv",
        "voxelize in.laz events.h5 --voxel-size=1",
        "partition in.laz cloud.h5",
        "partition in.laz new.h5 --plot misnamed.png",
    ],
)
def test_a_command_spares_it(fails, command):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "write to another name" in fails(*command.split(), "--overwrite")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_demo_spares_another_program_s_model(fails):
    os.rename("theirs.pt", "model.pt")
    assert "another program's checkpoint" in fails("demo", "--out=.", "--overwrite")


def test_a_function_spares_it():
    cloud, tree, before = io.load("cloud.h5"), io.read_nag("nag.h5"), Path("scan.laz").read_bytes()
    for write in (segment.Model.load("ours.pt").save, lambda p: io.save(p, cloud), lambda p: io.write_nag(p, tree)):
        with pytest.raises(ValueError, match="write to another name"):
            write("scan.laz")
    assert Path("scan.laz").read_bytes() == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"{TRAIN} --out ours.pt", "ours.pt"),
        (f"{TRAIN} --metrics run.log", "run.log"),
        ("predict ours.pt in.laz --out scan.laz", "scan.laz"),
        ("predict ours.pt in.laz --out photo.laz --plot", "photo.png"),
        ("evaluate ours.pt in.laz --plot photo.png", "photo.png"),
        ("convert in.laz scan.csv", "scan.csv"),
        ("convert in.laz cloud.h5", "cloud.h5"),
        ("voxelize in.laz scan.ply --voxel-size=1", "scan.ply"),
        ("partition in.laz nag.h5", "nag.h5"),
        ("partition in.laz photo.h5 --plot", "photo.png"),
    ],
)
def test_a_file_of_the_same_kind_is_replaced_only_when_asked(run, fails, command, name):
    before = os.stat(name).st_mtime_ns
    message = fails(*command.split())
    assert f"{name}: exists already" in message and "--overwrite" in message and os.stat(name).st_mtime_ns == before
    run(*command.split(), "--overwrite")
    assert os.stat(name).st_mtime_ns != before


def test_functions_ask_too():
    model, cloud, tree = segment.Model.load("ours.pt"), io.load("cloud.h5"), io.read_nag("nag.h5")
    labeller = segment.Labeller(model)
    Path("ours.onnx").write_text("old")
    for write in (
        lambda: model.save("ours.pt"),
        lambda: segment.train(cloud, 1, out="ours.pt"),
        lambda: segment.export(model, "ours.onnx"),
        lambda: labeller.label_files("in.laz", "scan.laz"),
        lambda: labeller.evaluate(cloud, remarks=False).draw("photo.png"),
        lambda: segment.draw("photo.png", cloud, model.classes),
        lambda: segment.draw_hierarchy("photo.png", tree),
    ):
        with pytest.raises(FileExistsError, match="`overwrite`"):
            write()
    Path("reserved.pt").touch()
    model.save("reserved.pt")


def test_resuming_spares_the_log_of_a_longer_run(run, fails):
    command = [*TRAIN.split(), "--metrics=run.log", "--checkpoint-every=1", "--resume"]
    Path("run.log").write_text('{"version": 1, "step": 1}\n{"version": 1, "step": 2}\n')
    assert "run.log: exists already" in fails(*command)
    Path("run.log").write_text('{"version": 1, "step": 1}\n')  # as a kill before the first checkpoint leaves it
    assert "starting afresh" in run(*command).out


def test_a_name_that_nobody_chose_gets_a_number(run):
    os.rename("photo.png", "confusion.png")
    assert "drew confusion-2.png" in run("evaluate", "ours.pt", "in.laz").out
    assert Path("confusion.png").read_bytes() == PHOTO
    os.mkdir("hypervox-demo")
    shutil.copy("ours.pt", "hypervox-demo/model.pt")
    assert "drew hypervox-demo/run-2/labelled.png" in run("demo", "--steps=1", "--quiet").out.replace(os.sep, "/")
    assert Path("hypervox-demo/model.pt").read_bytes() == CHECKPOINT.read_bytes()
