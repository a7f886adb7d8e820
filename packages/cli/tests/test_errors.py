"""Bad input gets one line that names the cause, and leaves no file."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from hypervox import io
from hypervox.cli import main


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--voxel-size=0", "above 0"),
        ("--voxel-size=nan", "above 0"),
        ("--voxel-size=1e-12", "out of range"),
        ("--steps=0", "whole number"),
        ("--class=ground", "a name and its codes"),
        ("--class=a=2", "2 to 1000 classes"),
        ("--class=a=2 --class=b=5,2", "code 2"),
        ("--class=a=2 --class=a=5", "name 'a'"),
        ("--class=a=2 --class=b=99999999999999999999", "32 bits"),
        ("--class=a=70 --class=b=71", "no training point"),
        ("--features=nir", "a.laz: there is no field 'nir'"),
        ("--features=classification", "holds the labels"),
        ("--label-field=species", "a.laz: there is no field 'species'"),
        ("--model=resnet", "MinkUNet34C"),
        ("--device=cuda:99", "cuda:99"),
        ("--device=gpu", "cpu, cuda or cuda:N"),
        ("--out=absent/model.pt", "no folder absent"),
        ("--out=.", "is a folder"),
        ("--metrics=model.pt", "written twice"),
        ("--val=absent.laz", "absent.laz: No such file"),
        ("--val-every=5", "needs --val"),
        ("--unit=cubit", "--unit must be m, cm"),
        ("--rest=other", "--rest takes the codes that --class leaves out"),
        ("--class=a=1 --class=b=2 --rest=other", "code 1 is taken"),
        ("--class-map=absent.yaml", "absent.yaml: No such file"),
        ("--from=absent.pt", "absent.pt: No such file"),
        ("--scratch=absent", "absent"),
        ("--learning-rate=1e30 --steps=9", "lower --learning-rate"),
    ],
)
def test_bad_training_options(fails, scans, brief, options, cause):
    assert cause in fails("train", scans / "a.laz", *brief, *options.split())


def spoil(cloud, fault):
    fields = cloud.fields
    match fault:
        case "nan" | "far" | "tall":
            cloud.xyz[5, 2] = {"nan": np.nan, "far": 1e300, "tall": 1e11}[fault]
        case "no intensity" | "no classification":
            del fields[fault[3:]]
        case "nan intensity":
            fields["intensity"] = np.full(len(cloud), np.nan)
        case "wide intensity":
            fields["intensity"] = cloud.xyz
        case "fractions":
            fields["classification"] = fields["classification"] + 0.5
    io.write_points("bad.ply", cloud)
    if fault == "truncated":
        Path("bad.ply").write_bytes(Path("bad.ply").read_bytes()[:-100])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("nan", "point 5 has a NaN"),
        ("far", "out of range"),
        ("tall", "out of range"),
        ("no intensity", "no field 'intensity'"),
        ("no classification", "no field 'classification'"),
        ("nan intensity", "'intensity' has values that are NaN"),
        ("wide intensity", "3 columns"),
        ("fractions", "whole numbers"),
        ("truncated", "truncated"),
    ],
)
def test_bad_scans(fails, model, scans, cloud, brief, fault, cause):
    spoil(cloud, fault)
    commands = [["evaluate", model, "bad.ply"], ["train", scans / "a.laz", "--val=bad.ply", *brief]]
    commands += [["train", "bad.ply", "--features=intensity,height", *brief]] * (fault != "wide intensity")
    commands += [["predict", model, "bad.ply", "--out=out.ply"]] * (fault != "no classification")
    for command in commands:
        message = fails(*command)
        assert cause in message and message.count("bad.ply") == 1


def test_bad_destinations(fails, model, scans):
    a, b = scans / "a.laz", scans / "b.laz"
    assert "also an input" in fails("predict", model, a, "--out", a)
    assert "also an input" in fails("predict", model, a, b, "--out", scans)
    assert "also an input" in fails("train", a, "--voxel-size=1", "--out", a)
    assert "written twice" in fails("predict", model, a, a, "--out=.")
    assert "must be a folder" in fails("predict", model, a, b, "--out=out.laz")
    assert "at least 25" in fails("predict", model, a, "--out=out.laz", "--block-size=16", "--overlap=100")
    assert "must end in .las" in fails("predict", model, a, "--out=out.e57")
    assert "must end in .png" in fails("predict", model, a, "--out=out.laz", "--plot", "out.txt")


def test_bad_checkpoints(fails, model, scans):
    def message():
        return fails("predict", "bad.pt", scans / "b.laz", "--out=out.laz")

    data, good = model.read_bytes(), torch.load(model, weights_only=True)
    middle = data.index(good["weights"]["backbone.down.2.1.conv1.kernel"].numpy().tobytes())
    flipped = data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]
    for damaged, cause in ((b"", "truncated"), (data[:middle], "truncated"), (flipped, "checksum")):
        Path("bad.pt").write_bytes(damaged)
        assert cause in message()
    for contents, cause in (
        (good["weights"], "not a checkpoint"),
        (Path("an object"), "not a checkpoint"),
        ({**good, "version": 4}, "version 4"),
        ({**good, "voxel_size": 0}, "voxel size"),
        ({**good, "features": ["height"]}, "malformed"),
        ({key: value for key, value in good.items() if key != "classes"}, "lacks 'classes'"),
    ):
        torch.save(contents, "bad.pt")
        assert cause in message() and message().startswith("hypervox: error: bad.pt")


def test_the_process_prints_one_line_and_file_commands_import_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "hypervox.cli", "info", "absent.laz"]
    result = subprocess.run(command, capture_output=True, text=True)
    lines = result.stderr.splitlines()
    assert result.returncode == 1
    assert [line for line in lines if not line.startswith("import time")] == [
        "hypervox: error: absent.laz: No such file or directory"
    ]
    assert not any(line.endswith(" torch") for line in lines)


@pytest.mark.parametrize(
    ("command", "limit", "name"),
    [
        ("train {tiny} {brief} --out=old.pt", 100_000, "old.pt"),
        ("train {tiny} {brief} --metrics=old.log", None, "old.log"),
        ("train {scan} {brief} --scratch=.", 100_000, "a temporary file in . (see --scratch)"),
        ("predict {model} {scan} --out=old.laz --scratch=.", 100_000, "a temporary file in . (see --scratch)"),
        ("predict {model} {tiny} --out=new.laz --plot=old.png", 20_000, "old.png"),
        ("evaluate {model} {tiny} --plot=old.pdf", 8_000, "old.pdf"),
        ("convert {scan} old.laz", 10_000, "old.laz"),
        ("voxelize {scan} old.h5 --voxel-size=0.1", 10_000, "old.h5"),
    ],
)
@pytest.mark.usefixtures("no_bytecode")
def test_a_full_disk_gets_one_line_and_spares_the_old_file(capsys, model, scans, cloud, brief, command, limit, name):
    resource = pytest.importorskip("resource")
    io.write_points("tiny.laz", cloud[:60])
    olds = [Path(f"old.{suffix}") for suffix in ("pt", "laz", "png", "pdf", "h5")]
    for old in olds:
        old.write_text("old")
    if limit is None:  # the log outgrows the points that wait on disk
        io.write_points("tiny.laz", cloud[:12])
        limit, brief = 2500, [*brief, "--steps=50"]
    words = command.format(tiny="tiny.laz", scan=scans / "a.laz", model=model, brief=" ".join(brief)).split()
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        status = main([*words, "--overwrite"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (status, capsys.readouterr().err) == (1, f"hypervox: error: {name}: File too large\n")
    assert all(old.read_text() == "old" for old in olds) and not list(Path().glob(".*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_write_spares_the_old_file(capsys, scans, monkeypatch, number):
    Path("old.laz").write_text("old")
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(number))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        assert main(["convert", str(scans / "a.laz"), "old.laz", "--overwrite"]) == 128 + number
    finally:
        signal.signal(signal.SIGINT, before)
    assert capsys.readouterr().err == "hypervox: interrupted\n"
    assert [path.read_text() for path in Path().iterdir()] == ["old"]
