"""Labelling a scan of any size: sort its points into blocks on disk, label each, and read the scan again."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hypervox import io

from .._messages import naming, progress_bar
from .._model import Model
from ..data.classes import IGNORED
from ..data.scans import Scan, selection
from ..data.spill import Scratch, Spill
from .blocks import Blocks
from .intake import Intake
from .scorer import Scorer
from .tiles import Tiles

_ANSWER = np.dtype([("row", "i8"), ("class", "i2"), ("confidence", "f4")])
_ROWS_IN_GROUP = 1_000_000

# Each chunk, with its points' classes (`IGNORED` for those that took no part) and the confidence in them.
Answers = Iterator[tuple[io.PointCloud, np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Passes:
    model: Model
    scorer: Scorer
    block_size: int
    overlap: int
    join: str
    scratch: str | os.PathLike[str] | None
    progress: bool

    def over(self, scans: Sequence[Scan], targets: Sequence[int]) -> Iterator[tuple[int, Answers]]:
        """Each target's number and answers. All the scans may lend context."""
        join = self.model.recipe.automatic_join if self.join == "auto" else self.join
        joined = () if join == "never" else scans
        with Scratch(self.scratch) as scratch:
            tiles = Tiles(joined, targets, self.model, self.overlap, self.join == "always", scratch, self.progress)
            for number in targets:
                yield number, self._answers(scans[number], tiles, number)

    def _answers(self, scan: Scan, tiles: Tiles, number: int) -> Answers:
        name = scan.path.name if scan.path else scan
        with naming(scan), Scratch(self.scratch) as scratch:
            blocks = Blocks(scratch, self.block_size, self.overlap, self.model.features)
            for records in tiles.lent_to(number, earlier=True):
                blocks.add(records, borrowed=True)
            with progress_bar(f"reading {name}", None, "points", shown=self.progress) as bar:
                for records in (intake := Intake(scan, self.model)):
                    blocks.add(records)
                    bar.update(len(records))
            for records in tiles.lent_to(number, earlier=False):
                blocks.add(records, borrowed=True)
            intake.warn_of_differences()
            answers = Spill(scratch, _ANSWER)
            with progress_bar(f"labelling {name}", intake.count, "points", shown=self.progress) as bar:
                for records, outside in blocks:
                    found = self._label_block(records, outside)
                    answers.add(found["row"][:, None] // _ROWS_IN_GROUP, found)
                    bar.update(len(found))
            start = 0
            with progress_bar(f"finishing {name}", None, "points", shown=self.progress) as bar:
                for cloud in scan.chunks():
                    classes, confidence = _of_rows(answers, start, start + len(cloud))
                    classes[self.model.classes.set_aside(cloud)] = IGNORED
                    yield cloud, classes, confidence
                    start += len(cloud)
                    bar.update(len(cloud))

    def _label_block(self, records: np.ndarray, outside: np.ndarray) -> np.ndarray:
        features = self.model.features
        is_near = outside <= features.margin(self.overlap)
        context = records["position"][~is_near]
        records = records[selection(is_near)]
        outside = outside[is_near]
        inputs = features.of_samples([records["position"]], [records["fields"]], [context], self.scorer.device)
        own = np.flatnonzero((outside == 0) & (records["row"] >= 0))
        found = np.empty(len(own), _ANSWER)
        start = 0
        found["row"] = records["row"][own]
        for scores in self.scorer.scores(inputs, outside <= self.overlap, own):
            part = found[start : start + len(scores)]
            start += len(scores)
            by_class = np.ascontiguousarray(scores.T)
            part["class"] = scores.argmax(1)
            part["confidence"] = 1 / sum(np.exp(by_class - by_class.max(0)))
        return found


def _of_rows(answers: Spill, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    classes = np.full(stop - start, IGNORED, np.int16)
    confidence = np.zeros(stop - start, np.float32)
    for group in range(start // _ROWS_IN_GROUP, -(-stop // _ROWS_IN_GROUP)):
        for run in answers.runs((group,)):
            run = run[(run["row"] >= start) & (run["row"] < stop)]
            classes[run["row"] - start] = run["class"]
            confidence[run["row"] - start] = run["confidence"]
    return classes, confidence
