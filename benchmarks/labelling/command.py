"""Running the `hypervox` command, and scoring the files that it writes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import laspy
import numpy as np

Classes = dict[str, list[int]]  # The ASPRS codes of each class.
Condition = Callable[[laspy.LasData, np.random.Generator], None]  # Changes a tile in place.

THREE = {"ground": [2], "vegetation": [5, 3, 4], "building": [6]}


def hypervox(*arguments: object) -> tuple[float, int]:
    """Run the command, and return its seconds and its peak resident bytes, start-up included. Needs a Unix."""
    words = list(map(str, arguments))
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "hypervox.cli", *words, "--quiet"], stdout=subprocess.DEVNULL
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"hypervox {' '.join(words)} failed")
    return time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def train(model: Path, classes: Classes, files: Sequence[Path], *options: str) -> int:
    """The seconds that it took."""
    named = [f"--class={name}={','.join(map(str, codes))}" for name, codes in classes.items()]
    return round(hypervox("train", *files, *named, *options, f"--out={model}", "--overwrite")[0])


def clean(las: laspy.LasData, random: np.random.Generator) -> None:
    """The condition that changes nothing."""


def ious(
    model: Path | str, classes: Classes, files: Sequence[Path], change: Condition = clean, *options: str
) -> dict[str, float]:
    """The IoU of each class that is present, and their `mean`."""
    count = len(classes)
    random = np.random.default_rng(0)

    def class_of(las: laspy.LasData) -> np.ndarray:
        return np.select([np.isin(las.classification, codes) for codes in classes.values()], range(count), count)

    confusion = np.zeros((count + 1, count + 1))
    for file in files:
        las = laspy.read(file)
        change(las, random)
        truth = class_of(las)
        las.classification[:] = 0
        with tempfile.TemporaryDirectory() as scratch:
            raw, labelled = Path(scratch, "raw.laz"), Path(scratch, "labelled.laz")
            las.write(raw)
            hypervox("predict", model, raw, f"--out={labelled}", *options)
            np.add.at(confusion, (truth, class_of(laspy.read(labelled))), 1)
    scored = confusion[:count]
    right, true, given = np.diag(scored), scored.sum(1), scored.sum(0)
    found = {name: right[n] / (true[n] + given[n] - right[n]) for n, name in enumerate(classes) if true[n]}
    return {name: round(float(iou), 3) for name, iou in {**found, "mean": np.mean(list(found.values()))}.items()}
