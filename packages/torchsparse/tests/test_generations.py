"""The stand-in's version chooses the generation, so the older ones are tested in processes of their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]


def run_under(version, folder, *arguments):
    info = folder / f"torchsparse-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: torchsparse\nVersion: {version}\n")
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    command, environment = [sys.executable, *map(str, arguments)], os.environ | {"PYTHONPATH": path}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_everything_under_1_4(tmp_path):
    tests = [Path(__file__).parent, "--ignore", __file__, "tests/conformance/test_torchsparse.py"]
    report = run_under("1.4.0+hypervox", tmp_path, "-m", "pytest", "-v", "-p", "no:cacheprovider", *tests)
    assert "test_forward[point_tensor-cpu] PASSED" in report  # A case that only 1.4 has.


PROBE = """
import torch
from torch import nn
from torchsparse import *
import torchsparse
cells = torchsparse.nn.functional.spdownsample(torch.tensor([[1, -3, 5, 1]], dtype=torch.int32))
print(torchsparse.__version__, cells.tolist(), torchsparse.utils.quantize.sparse_quantize([[3, -1, 0]]).tolist())
print(hasattr(torchsparse, "PointTensor"), nn is torch.nn)
"""


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("1.4.0+hypervox", "1.4.0 [[0, -4, 4, 1]] [[0, 0, 0]] True True"),
        ("2.0.0b0+hypervox", "2.0.0b0 [[0, -2, 4, 1]] [[3, -1, 0]] True True"),
        ("2.1.0+hypervox", "2.1.0 [[1, -2, 2, 0]] [[3, -1, 0]] False False"),
    ],
)
def test_the_version_chooses(version, expected, tmp_path):
    assert run_under(version, tmp_path, "-c", PROBE).split() == expected.split()
