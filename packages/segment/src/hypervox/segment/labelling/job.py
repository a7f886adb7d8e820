"""Labelling scans into files: which are still to do, and what became of each."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import distributed

from hypervox import io

from .._messages import listing, naming, telling_on_interrupt, warn
from .._processes import Process
from ..data.classes import IGNORED
from ..data.destinations import check_absent, stamp_of
from ..data.scans import Scan
from .ahead import ahead
from .delivery import Delivery
from .passes import Answers, Passes
from .reference import reference_of
from .tiles import Tiles
from .unfinished import Unfinished


class Task(NamedTuple):
    """A scan, the file for its result, and the picture of it if one is wanted."""

    scan: Scan
    output: Path
    picture: Path | None

    @property
    def files(self) -> list[Path]:
        return [self.output, self.picture] if self.picture else [self.output]

    def left(self, kept: set[Path]) -> list[Path]:
        """The files still to write. A new result needs a new picture."""
        return [path for path in self.files if path not in kept or self.output not in kept]


@dataclass(frozen=True)
class Job:
    """One call of `Labeller.label_files`, whose arguments have been checked."""

    tasks: Sequence[Task]
    passes: Passes
    delivery: Delivery
    process: Process
    overwrite: bool
    report: Callable[[str], object]

    def run(self, note: Unfinished, resume: bool) -> None:
        kept = note.finished([path for task in self.tasks for path in task.files]) if resume else set()
        waiting = {path: stamp_of(path) for task in self.tasks for path in task.left(kept)}
        # Other processes may be writing already, so each looks only at its own share.
        files = {number: self.tasks[number].left(kept) for number in self.process.share(range(len(self.tasks)))}
        self._check_free([path for paths in files.values() for path in paths], resume)
        if resume and self.process.is_first:
            done = sum(task.output in kept for task in self.tasks)
            self.report(f"resuming: {done:,} of {len(self.tasks):,} results are there already")
        # torchrun kills all its processes when one fails, so there they wait for each other before they do.
        is_launched = distributed.is_available() and distributed.is_torchelastic_launched()
        with (
            telling_on_interrupt(lambda: self._state(waiting)),
            self.process.connected() if is_launched else nullcontext(),
        ):
            note.begin(list(waiting))
            failures = self._deliver_all({number: paths for number, paths in files.items() if paths}, kept)
            if is_launched:
                failures = [failure for part in self.process.gathered(failures) for failure in part]
        if failures:
            raise io.FileFormatError(
                f"{len(failures):,} of {len(self.tasks):,} scans could not be labelled: {listing(failures)}; "
                "mend or remove them, and repeat the run with `resume`"
            )
        note.end()

    def _check_free(self, paths: Sequence[Path], resume: bool = True) -> None:
        if self.overwrite:
            return
        if resume or len(self.tasks) == 1:
            check_absent(paths)
        else:
            check_absent(paths, "give `resume` to label only the rest, `overwrite` to replace them, or another `out`")

    def _deliver_all(self, files: dict[int, list[Path]], kept: set[Path]) -> list[str]:
        """Returns the scans that failed."""
        failures = []
        with self.passes.tiles([task.scan for task in self.tasks], list(files)) as tiles:
            for number, paths in files.items():
                task = self.tasks[number]
                self._check_free(paths)  # hours may have passed
                try:
                    with closing(self._answers(number, tiles)) as answers:
                        self._deliver(task, answers, task.output in paths)
                except (OSError, ValueError) as error:
                    if len(self.tasks) == 1 or not task.scan.is_cause_of(error):
                        raise
                    cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
                    warn(f"{cause}; going on without {task.scan}")
                    failures.append(str(task.scan))
                else:
                    _warn_of_seams(task, [self.tasks[n].output for n in tiles.lenders_of(number)], kept)
        return failures

    def _answers(self, number: int, tiles: Tiles) -> Generator[Answers, None, None]:
        task = self.tasks[number]
        return self.passes.answers(task.scan, tiles, number, self.delivery.confidence or task.picture is not None)

    def _deliver(self, task: Task, chunks: Iterator[Answers], writes: bool) -> None:
        classes = self.delivery.classes
        if task.picture is not None:
            from ..pictures.survey import Preview

            preview = Preview(classes)
        sizes = np.zeros(len(classes) + 1, np.int64)
        kept_codes: set[int] = set()

        def labelled() -> Iterator[io.PointCloud]:
            for chunk in chunks:
                with naming(task.scan):
                    answers = self.delivery.unprotected(chunk, task.output)
                    result = self.delivery.labelled(answers)
                sizes[:] += np.bincount(answers.classes + 1, minlength=len(sizes))
                codes = result.fields[self.delivery.field][answers.classes == IGNORED]
                kept_codes.update(map(int, np.unique(codes[np.isfinite(codes)])))
                if task.picture is not None:
                    truth = reference_of(chunk.cloud, classes) if classes.field in chunk.cloud.fields else None
                    preview.add(result.xyz, answers.classes, truth, answers.confidence)
                yield result

        with closing(ahead(labelled())) as results:
            if writes:
                self.delivery.write(task.output, results)
                found = ", ".join(f"{name} {size:,}" for name, size in zip(classes.names, sizes[1:], strict=True))
                left = f"; {sizes[0]:,} kept their class ({listing(sorted(kept_codes), 12)})" if sizes[0] else ""
                self.report(f"wrote {task.output}: {found}{left}")
            else:
                deque(results, maxlen=0)
        if task.picture is not None:
            preview.draw(task.picture, task.scan.path.name if task.scan.path else "", self.overwrite)
            self.report(f"drew {task.picture}")

    def _state(self, waiting: dict[Path, tuple[int, int] | None]) -> str:
        """From the files themselves, since an interrupt can come at any point of a write."""
        left = dict.fromkeys(path for path, before in waiting.items() if stamp_of(path) == before)
        done = sum(task.output not in left for task in self.tasks)
        advice = f"; still to write: {listing(left)}; repeat the run with `resume`" if left else ""
        if len(self.tasks) == 1:
            return f"{listing(left)} not written" if left else "all is written"
        return f"{done:,} of {len(self.tasks):,} results are written{advice}"


def _warn_of_seams(task: Task, neighbours: Sequence[Path], kept: set[Path]) -> None:
    """A result that is older than a tile next to it cannot have had that tile's points as context."""
    if task.scan.path is None or task.output in kept:
        return
    status = task.scan.path.stat()
    arrival = max(status.st_mtime_ns, status.st_ctime_ns)
    if older := [output for output in neighbours if output in kept and output.stat().st_mtime_ns < arrival]:
        warn(
            f"{task.scan} is newer than results next to it ({listing(older)}), so a seam may show; "
            "to label those again, delete them and their pictures, and repeat the run with `resume`"
        )
