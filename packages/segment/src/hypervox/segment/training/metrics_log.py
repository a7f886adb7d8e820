"""The metrics log: one JSON object a line, and one line a step."""

import json
from pathlib import Path
from typing import Any

from .._messages import naming

VERSION = 1


class MetricsLog:
    """Appends to `path`, if there is one, after dropping what a killed run wrote past its checkpoint at `step`."""

    def __init__(self, path: Path | None, step: int) -> None:
        self._path = path
        if path is None:
            return
        kept = 0
        with open(path, "a+b") as file:
            file.seek(0)
            for number, line in enumerate(file if step else (), 1):
                if not line.endswith(b"\n") or _step_of(line, f"{path}, line {number}") > step:
                    break
                kept += len(line)
            file.truncate(kept)

    def write(self, step: int, metrics: dict[str, Any]) -> None:
        if self._path is not None:
            with naming(self._path), open(self._path, "a", encoding="utf-8") as file:
                file.write(json.dumps({"version": VERSION, "step": step, **metrics}) + "\n")


def _step_of(line: bytes, place: str) -> int:
    try:
        record = json.loads(line)
        if record["version"] == VERSION:
            return int(record["step"])
    except (KeyError, TypeError, ValueError):
        pass
    raise ValueError(f"{place}: not a record of a version {VERSION} metrics log")
