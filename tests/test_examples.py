"""Each example runs as a script, and learns."""

import re
import subprocess
import sys

import pytest

from tools.workspace import ROOT

# The most before training, and the least after. Rounding changes a run as another seed would, so the margins are wide.
BOUNDS = {
    "event_camera": (0.3, 0.85),
    "outlines_2d": (0.4, 0.8),
    "segmentation_4d": (0.4, 0.8),
    "shape_autoencoder": (0.3, 0.65),
    "shape_completion": (0.4, 0.72),  # The best shape that ignores the view scores about 0.5.
    "spiking_detector": (0.1, 0.6),
}


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.stem)
def test_example_learns(script, tmp_path):
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    scores = dict(re.findall(r"held-out .+ (before|after) training: (\S+)", result.stdout))
    ceiling, floor = BOUNDS[script.stem]
    assert float(scores["before"]) < ceiling and float(scores["after"]) > floor, result.stdout


def test_the_readme_links_each_example():
    linked = re.findall(r"\]\((\w+)\.py\)", (ROOT / "examples" / "README.md").read_text("utf-8"))
    assert sorted(linked) == sorted(BOUNDS) == sorted(script.stem for script in ROOT.glob("examples/*.py"))
