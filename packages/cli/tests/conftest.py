"""Small synthetic scans, one trained model, and ways to run the command."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from hypervox import io
from hypervox.cli import main
from hypervox.segment import synthetic_scene

CLASSES = ["--class=ground=2", "--class=vegetation=5,3,4", "--class=building=6"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def scans(tmp_path_factory):
    """A folder with two scans, away from the origin."""
    folder = tmp_path_factory.mktemp("scans")
    for seed, name in enumerate(("a.laz", "b.laz")):
        cloud = synthetic_scene(seed, side=40, density=5)
        cloud.xyz += (770_000, 6_277_000, 20)
        io.write_points(folder / name, cloud)
    return folder


@pytest.fixture
def cloud(scans):
    return io.read_points(scans / "b.laz")


@pytest.fixture(scope="session")
def model(scans):
    path = scans / "model.pt"
    schedule = ["--steps=50", "--crop-voxels=1000", "--quiet"]
    assert main(["train", str(scans / "a.laz"), "--voxel-size=0.5", *CLASSES, *schedule, f"--out={path}"]) == 0
    return path


@pytest.fixture
def run(capsys):
    """Run the command, which must succeed, and return what it printed."""

    def run(*arguments):
        status = main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return printed

    return run


@pytest.fixture
def fails(capsys):
    """Run the command, which must fail and leave no file, and return its message."""

    def fails(*arguments):
        before = set(Path().iterdir())
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        assert status in (1, 2)
        assert set(Path().iterdir()) == before
        return capsys.readouterr().err.splitlines()[-1]

    return fails


@pytest.fixture
def brief():
    """The options of a run that is too short to learn."""
    return ["--voxel-size=0.5", "--steps=2", "--crop-voxels=300", "--quiet"]


@pytest.fixture
def torchrun():
    """Run a script or `-m module` on two gloo processes, over loopback."""

    def torchrun(*arguments, status=0):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
        address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
        command = [*launcher, *address, *map(str, arguments)]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
        assert result.returncode == status, result.stderr
        return result

    return torchrun
