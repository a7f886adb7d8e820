"""The child processes of the run, which all end by its deadline."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from .report import Report

POLL_SECONDS = 0.2


def cores() -> int:
    return len(os.sched_getaffinity(0))


class Job(NamedTuple):
    process: subprocess.Popen[bytes]
    output: Path
    start: float
    optional: bool  # It only fills caches, so it runs at a low priority and may be cut short.


class Jobs(contextlib.AbstractContextManager["Jobs"]):
    def __init__(self, report: Report, folder: Path, seconds: float) -> None:
        self.report = report
        self.folder = folder
        self.deadline = time.monotonic() + seconds
        self.running: dict[str, Job] = {}

    def start(self, name: str, arguments: list[str], path: list[Path] | None = None, optional: bool = False) -> None:
        """Run Python with `arguments`, and with `path` to import from first."""
        imports = os.pathsep.join([*map(str, path or ()), os.environ["PYTHONPATH"]])
        output = self.folder / f"{name}.log"
        with output.open("w") as file:
            process = subprocess.Popen(
                [sys.executable, "-u", "-X", "faulthandler", *arguments],
                stdout=file,
                stderr=file,
                env=os.environ | {"PYTHONPATH": imports},
                preexec_fn=lambda: (os.setpgrp(), os.nice(10 * optional)),
            )
        self.running[name] = Job(process, output, time.monotonic(), optional)

    def finish(self, share: float) -> None:
        """Report each job as it ends, and stop those that outlast this share of the time that is left."""
        end = time.monotonic() + share * (self.deadline - time.monotonic())
        while self.running and time.monotonic() < end:
            time.sleep(POLL_SECONDS)
            for name in [name for name, job in self.running.items() if job.process.poll() is not None]:
                self._collect(name)
        self.__exit__()

    def __exit__(self, *_: object) -> None:
        for name in list(self.running):
            self._collect(name)

    def _collect(self, name: str) -> None:
        job = self.running.pop(name)
        code = job.process.poll()
        with contextlib.suppress(ProcessLookupError):  # Its group has its compilers and test workers too.
            os.killpg(job.process.pid, signal.SIGKILL)
        job.process.wait()
        status = "ok" if code == 0 else "failed" if code else "stopped" if job.optional else "out of time"
        self.report.add(name, status, time.monotonic() - job.start, job.output.read_text(errors="replace"))
