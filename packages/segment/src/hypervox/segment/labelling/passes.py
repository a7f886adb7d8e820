"""Labelling a scan of any size: sort its points into blocks on disk, label each, and give the answers in order."""

import functools
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hypervox import io

from .._messages import naming, progress_bar
from .._model import Model
from ..data.classes import IGNORED
from ..data.scans import Scan
from ..data.spill import Scratch, Spill
from .ahead import ahead
from .blocks import Block, Blocks
from .intake import Intake
from .records import Records
from .scorer import Scorer
from .shelf import Shelf
from .tiles import Tiles

# A point's row in its group, its class, its code and, if that is wanted, the confidence.
_ANSWER = ["i4", "i2", "i8", "f4"]
_ROWS_IN_GROUP = 1_000_000


class Answers(NamedTuple):
    """A chunk of a scan, with what the model made of each point.

    Attributes:
        cloud: The points, as they were read.
        classes: The number of each point's class, or `IGNORED` if it took no part.
        codes: The code to write for that class.
        confidence: The probability of that class, or 0 if it was not asked for.
    """

    cloud: io.PointCloud
    classes: np.ndarray
    codes: np.ndarray
    confidence: np.ndarray


@dataclass(frozen=True)
class Passes:
    """How scans are labelled. `is_exact` says that the labels do not depend on where the blocks' edges lie."""

    model: Model
    scorer: Scorer
    block_size: int
    overlap: int
    is_exact: bool
    join: str
    scratch: str | os.PathLike[str] | None
    progress: bool

    @contextmanager
    def tiles(self, scans: Sequence[Scan], targets: Sequence[int]) -> Iterator[Tiles]:
        """The context that all the scans lend to those with the numbers `targets`."""
        join = self.model.recipe.automatic_join if self.join == "auto" else self.join
        joined = scans if join != "never" and targets else ()
        with Scratch(self.scratch) as scratch:
            yield Tiles(joined, targets, self.model, self.overlap, self.join == "always", scratch, self.progress)

    def answers(self, scan: Scan, tiles: Tiles, number: int, confidence: bool) -> Generator[Answers, None, None]:
        """The answers for the scan that has this `number` among the `tiles`."""
        name = scan.path.name if scan.path else scan
        # Each has a file of its own, since threads use them at the same time.
        with naming(scan), Scratch(self.scratch) as for_chunks, Scratch(self.scratch) as for_answers:
            shelf = Shelf(for_chunks)
            found = Spill(for_answers, _ANSWER if confidence else _ANSWER[:-1])
            intake = Intake(scan, self.model)
            with Scratch(self.scratch) as for_blocks:
                blocks = Blocks(for_blocks, self.block_size, self.overlap, self.model.features, self.is_exact)
                for records in tiles.lent_to(number, earlier=True):
                    blocks.add(records, borrowed=True)
                chunks = map(shelf.put, scan.chunks()) if scan.path else scan.chunks()
                self._sort(map(intake.records, chunks), blocks, name)
                for records in tiles.lent_to(number, earlier=False):
                    blocks.add(records, borrowed=True)
                intake.warn_of_differences()
                self._label(blocks.over(intake.footprint), found, confidence, intake.count, name)
            start = 0
            with progress_bar(f"finishing {name}", None, "points", shown=self.progress) as bar:
                for cloud in shelf if scan.path else scan.chunks():
                    yield self._of_chunk(cloud, start, found)
                    start += len(cloud)
                    bar.update(len(cloud))

    def _sort(self, chunks: Iterator[Records], blocks: Blocks, name: object) -> None:
        bar = progress_bar(f"reading {name}", None, "points", shown=self.progress)
        with bar, closing(ahead(chunks)) as ready:
            for records in ready:
                blocks.add(records)
                bar.update(len(records.rows))

    def _label(
        self, blocks: Generator[Block, None, None], found: Spill, confidence: bool, total: int, name: object
    ) -> None:
        bar = progress_bar(f"labelling {name}", total, "points", shown=self.progress)
        # On a CPU the network takes every core, so a block that is read ahead would only take memory.
        with bar, closing(blocks if self.scorer.device.type == "cpu" else ahead(blocks)) as ready:
            # Through `map`, no name keeps a stage's arrays alive during the next.
            label = functools.partial(self.scorer.label, confidence=confidence)
            for count in map(functools.partial(_file, found), map(label, map(self.scorer.prepare, ready))):
                bar.update(count)

    def _of_chunk(self, cloud: io.PointCloud, start: int, found: Spill) -> Answers:
        groups = range(start // _ROWS_IN_GROUP, -(-(start + len(cloud)) // _ROWS_IN_GROUP))
        columns = [np.zeros((len(groups), _ROWS_IN_GROUP), dtype) for dtype in _ANSWER[1:]]
        chunk = slice(start % _ROWS_IN_GROUP, start % _ROWS_IN_GROUP + len(cloud))
        answers = Answers(cloud, *(column.reshape(-1)[chunk] for column in columns))
        answers.classes[:] = IGNORED
        for place, group in enumerate(groups):
            rows, *table = found.read((group,))
            for column, values in zip(columns, table, strict=False):  # the confidence may be missing
                column[place, rows] = values
        answers.classes[self.model.classes.set_aside(cloud)] = IGNORED
        return answers


def _file(found: Spill, answers: list[np.ndarray]) -> int:
    """File a block's answers by their rows, and return their number."""
    rows, *columns = answers
    groups = rows // _ROWS_IN_GROUP
    found.add([groups], [rows - groups * _ROWS_IN_GROUP, *columns])
    return len(rows)
