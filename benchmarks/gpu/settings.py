"""What every stage of a run is told."""

from pathlib import Path
from typing import NamedTuple

from ..common.scans import Scan


class Settings(NamedTuple):
    scans: list[Scan]
    precisions: list[str]
    batches: list[int]
    rehearsal: str | None  # The GPU to imitate.
    work: Path  # A folder for the files that stages hand to one another.
