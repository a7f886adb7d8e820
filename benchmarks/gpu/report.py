"""What the run has found so far, on disk and as a summary."""

import json
import sys
from pathlib import Path

from ..common import Row
from .peers import Peer

FORMAT_VERSION = 2
GOOD = ("ok", "stopped")
CASE = ("scene", "network", "batch", "precision", "step")
TARGETS = {"speed": 1.5, "memory": 1.0}  # Ours over the real spconv's: at least, and at most.
REHEARSAL = "A rehearsal, not run on a GPU: its figures mean nothing."


def _result(line: str) -> Row | None:
    try:
        return json.loads(line) if line.startswith('{"') else None
    except ValueError:  # A stage that was stopped may have written half a line.
        return None


def _table(rows: list[Row]) -> list[str]:
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = [names, *([str(row.get(name, "")) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [" ".join(map(str.ljust, line, widths)).rstrip() for line in cells]


def compare(ours: Row, theirs: Row, has_targets: bool) -> Row:
    """One case of the race. A side that ran out of memory has no figures, and one that did not get to it no row."""
    row = {name: ours[name] for name in (*CASE, "voxels")}
    for side, result in {"ours": ours, "peer": theirs}.items():
        row |= {
            f"{side}_{name}": result[name] for name in ("ms", "peak_mb", "out_of_memory", "tuned") if name in result
        }
    row |= {name: theirs[name] for name in ("error", "agrees") if name in theirs}
    if "ms" in ours and "ms" in theirs:
        speed = theirs["ms"] / ours["ms"]
        row["speed"] = round(speed, 3)
        if theirs["peak_mb"]:
            memory = ours["peak_mb"] / theirs["peak_mb"]
            row["memory"] = round(memory, 3)
            if has_targets:
                row["meets_targets"] = row["agrees"] and speed >= TARGETS["speed"] and memory <= TARGETS["memory"]
    return row


class Report:
    """The lines of a stage's output that are JSON objects are its results."""

    def __init__(self, folder: Path, rehearsal: bool) -> None:
        self.folder = folder
        self.rehearsal = rehearsal
        self.peer: Peer | None = None
        self.stages: dict[str, Row] = {}
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "gpu.log").write_text("")
        (folder / "gpu.png").unlink(missing_ok=True)  # It would pass for a chart of these results.
        self._write()

    def add(self, name: str, status: str, seconds: float, output: str) -> None:
        lines = output.splitlines()
        remarks = [line[:200] for line in lines if _result(line) is None]
        self.stages[name] = {
            "status": status,
            "seconds": round(seconds),
            "results": list(filter(None, map(_result, lines))),
            "last_lines": remarks[-1 if status in GOOD else -12 :],
        }
        with (self.folder / "gpu.log").open("a") as log:
            print(f"==== {name}: {status}", *lines, sep="\n", file=log)
        self._write()
        print(f"{name}: {status} after {seconds:.0f} s", file=sys.stderr, flush=True)

    def _write(self) -> None:
        results = {
            "version": FORMAT_VERSION,
            "rehearsal": self.rehearsal and REHEARSAL,
            "machine": next(iter(self.results("machine")), None),
            "peer": self.peer and self.peer.name,
            "targets": TARGETS if self._has_targets() else None,
            "race": self.race(),
            "stages": self.stages,
        }
        draft = self.folder / "gpu.json.part"
        draft.write_text(json.dumps(results, indent=1))
        draft.replace(self.folder / "gpu.json")

    def _has_targets(self) -> bool:
        return self.peer is not None and self.peer.library == "spconv"

    def passed(self) -> bool:
        return all(stage["status"] in GOOD for stage in self.stages.values())

    def results(self, prefix: str) -> list[Row]:
        return [row for name, stage in self.stages.items() if name.startswith(prefix) for row in stage["results"]]

    def peer_candidates(self) -> dict[str, list[int]]:
        """Per precision, the peer's candidate kernels that have been compiled."""
        found: dict[str, list[int]] = {}
        for row in self.results("compile_peer"):
            found.setdefault(row["precision"], []).append(row["candidate"])
        return {precision: sorted(numbers) for precision, numbers in found.items()}

    def race(self) -> list[Row]:
        theirs = {tuple(map(row.get, CASE)): row for row in self.results("race_peer")}
        has_targets = self._has_targets()
        return [
            compare(row, theirs.get(tuple(map(row.get, CASE)), {}), has_targets) for row in self.results("race_ours")
        ]

    def summary(self) -> str:
        """Short enough to read in a terminal, with the failures last."""
        checks = [{k: v for k, v in row.items() if not isinstance(v, dict)} for row in self.results("checks")]
        race = self.race()
        tables = (self.results("machine"), race, self.results("forms"), self.results("threads"), checks)
        lines = [line for rows in tables if rows for line in (*_table(rows), "")]
        if race:
            lines.append(f"The peer was {self.peer.name}. `speed` and `memory` are ours over its.")
        if race and self._has_targets() and not self.rehearsal:
            met = sum(row.get("meets_targets", False) for row in race)
            lines.append(f"{met} of {len(race)} cases reach {TARGETS['speed']} times its speed in no more memory.")
        for name, stage in self.stages.items():
            if name.startswith("tests") or stage["status"] not in GOOD:
                lines += [f"{name}: {stage['status']}", *(f"  {line}" for line in stage["last_lines"])]
        return "\n".join([*lines, *[REHEARSAL] * self.rehearsal])
