import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from hypervox.cli import main
from hypervox.segment.training.metrics_log import MetricsLog
from hypervox.segment.training.trainer import Trainer

SAMPLES = Path(__file__).parent / "data"


def logged(path):
    return [(record["step"], record["loss"]) for record in map(json.loads, Path(path).read_text().splitlines())]


def assert_same_run():
    whole, resumed = (torch.load(f"{name}.pt", weights_only=True) for name in ("whole", "resumed"))
    torch.testing.assert_close(resumed["weights"], whole["weights"], rtol=0, atol=0)
    assert logged("resumed.log") == logged("whole.log")


def test_a_killed_run_reaches_the_same_weights(run, scans, brief):
    common = ["train", str(scans / "a.laz"), *brief, "--steps=52", "--checkpoint-every=4"]
    run(*common, "--out=whole.pt", "--metrics=whole.log")
    again = [*common, "--out=resumed.pt", "--metrics=resumed.log", "--resume"]
    log = Path("resumed.log")
    # A step's line is logged just before its checkpoint is written, so the second kill tends to land in that write.
    # By then the batch norms are frozen.
    for lines in (6, 44):
        with subprocess.Popen([sys.executable, "-m", "hypervox.cli", *again]) as process:
            while process.poll() is None and (not log.exists() or log.read_text().count("\n") < lines):
                time.sleep(0.001)
            process.kill()
        assert lines - 4 <= torch.load("resumed.pt", weights_only=True)["training"]["step"] < 52
    assert "training with --resume finishes it" in run("evaluate", "resumed.pt", scans / "b.laz", "--no-plot").err
    assert "resuming after step" in run(*again).out
    assert_same_run()
    assert "resuming after step 52" in run(*again).out
    assert_same_run()


def test_an_interrupted_float16_run_keeps_its_loss_scale(run, scans, brief, monkeypatch):
    def interrupted(self, step, batch, original=Trainer.step):
        if step == 5:
            raise KeyboardInterrupt
        return original(self, step, batch)

    common = ["train", str(scans / "a.laz"), *brief, "--steps=8", "--checkpoint-every=2", "--precision=float16"]
    run(*common, "--out=whole.pt", "--metrics=whole.log")
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", interrupted)
        assert main([*common, "--out=resumed.pt", "--metrics=resumed.log"]) == 130
    assert torch.load("resumed.pt", weights_only=True)["training"]["state"]["scaler"]["scale"] > 1
    run(*common, "--out=resumed.pt", "--metrics=resumed.log", "--resume")
    assert_same_run()


def test_another_run_is_not_resumed(run, fails, scans, brief):
    a, classes = scans / "a.laz", ["--class=a=2", "--class=b=5"]
    run("train", a, *brief, *classes)
    assert "steps 2, not 3" in fails("train", a, *brief, *classes, "--resume", "--steps=3")
    assert "voxel size 0.5, not 1" in fails("train", a, *brief, *classes, "--resume", "--voxel-size=1")
    assert "classes" in fails("train", a, *brief, *classes[::-1], "--resume")
    assert "other points" in fails("train", scans / "b.laz", *brief, *classes, "--resume")


def test_a_version_1_log_loses_only_what_follows_the_checkpoint():
    log = Path(shutil.copy(SAMPLES / "metrics_v1.jsonl", "log"))
    lines = log.read_text().splitlines(keepends=True)
    log.write_text("".join(lines) + '{"version": 1, "st')
    for step in (3, 2, 0):
        MetricsLog(log, step)
        assert log.read_text() == "".join(lines[:step])
    log.write_text("my notes\n")
    with pytest.raises(ValueError, match="line 1: not a record"):
        MetricsLog(log, 1)
    assert log.read_text() == "my notes\n"
