"""What several cases share. None of it imports hypervox, so that a peer's interpreter can run it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]

Row = dict[str, Any]  # One result, which JSON can hold.
Results = Iterator[Row]
