"""No command, and no function behind one, replaces a file of another kind than it writes, or one of its inputs."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from hypervox import io, segment

CHECKPOINT = Path(__file__).parent / "data" / "checkpoint_v2.pt"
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
    assert "write to another name" in fails(*command.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_demo_spares_another_program_s_model(fails):
    os.rename("theirs.pt", "model.pt")
    assert "another program's checkpoint" in fails("demo", "--out=.")


def test_a_function_spares_it():
    cloud, tree, before = io.load("cloud.h5"), io.read_nag("nag.h5"), Path("scan.laz").read_bytes()
    for write in (segment.Model.load("ours.pt").save, lambda p: io.save(p, cloud), lambda p: io.write_nag(p, tree)):
        with pytest.raises(ValueError, match="write to another name"):
            write("scan.laz")
    assert Path("scan.laz").read_bytes() == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"{TRAIN} --out ours.pt --metrics run.log", "ours.pt"),
        ("convert in.laz scan.csv", "scan.csv"),
        ("convert in.laz scan.ply", "scan.ply"),
        ("convert in.laz cloud.h5", "cloud.h5"),
        ("partition in.laz nag.h5", "nag.h5"),
    ],
)
def test_a_file_of_the_same_kind_is_replaced(run, command, name):
    before = os.stat(name).st_ino
    run(*command.split())
    assert os.stat(name).st_ino != before
