"""What gpu.py has found so far, on disk and as a summary."""

import json
import sys
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
GOOD = ("ok", "stopped")
CASE = ("scene", "batch", "precision", "step")


def _result(line: str) -> dict[str, Any] | None:
    try:
        return json.loads(line) if line.startswith('{"') else None
    except ValueError:  # A stage that was stopped may have written half a line.
        return None


def _table(rows: list[dict[str, Any]]) -> list[str]:
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = [names, *([str(row.get(name, "")) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [" ".join(map(str.ljust, line, widths)).rstrip() for line in cells]


class Report:
    """The lines of a stage's output that are JSON objects are its results."""

    def __init__(self, folder: Path, rehearsal: bool) -> None:
        self.folder, self.rehearsal = folder, rehearsal
        self.stages: dict[str, dict[str, Any]] = {}
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "gpu.log").write_text("")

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
        head = {"version": FORMAT_VERSION, "rehearsal": self.rehearsal, "comparison": self.comparison()}
        draft = self.folder / "gpu.json.part"
        draft.write_text(json.dumps({**head, "stages": self.stages}, indent=1))
        draft.replace(self.folder / "gpu.json")
        print(f"{name}: {status} after {seconds:.0f} s", file=sys.stderr, flush=True)

    def passed(self) -> bool:
        return all(stage["status"] in GOOD for stage in self.stages.values())

    def results(self, prefix: str) -> list[dict[str, Any]]:
        return [row for name, stage in self.stages.items() if name.startswith(prefix) for row in stage["results"]]

    def peer_candidates(self) -> dict[str, list[int]]:
        """Per precision, the peer's candidate kernels that have been compiled."""
        found: dict[str, list[int]] = {}
        for row in self.results("compile_peer"):
            found.setdefault(row["precision"], []).append(row["candidate"])
        return {precision: sorted(numbers) for precision, numbers in found.items()}

    def comparison(self) -> list[dict[str, Any]]:
        """Per case: the others' time over ours, and our peak memory over the peer's."""
        peers, references = ({tuple(map(r.get, CASE)): r for r in self.results(name)} for name in ("peer", "reference"))
        rows = []
        for ours in self.results("ours"):
            scene, batch, precision, step = map(ours.get, CASE)
            row, step = {name: ours[name] for name in (*CASE, "ms")}, step.removesuffix("_fused")
            if reference := references.get((scene, batch, "float32", step)):
                row["over_reference"] = round(reference["ms"] / ours["ms"], 2)
            if peer := peers.get((scene, batch, precision, step)):
                row.update(over_peer=round(peer["ms"] / ours["ms"], 2), peer_tuned=peer["tuned"])
                if peer["peak_mb"]:
                    row["memory"] = round(ours["peak_mb"] / peer["peak_mb"], 2)
            rows.append(row)
        return rows

    def summary(self) -> str:
        """Short enough to read in a terminal, with the failures last."""
        checks = [{k: v for k, v in row.items() if not isinstance(v, dict)} for row in self.results("checks")]
        tables = (self.results("machine"), self.comparison(), self.results("threads"), checks)
        lines = [line for rows in tables if rows for line in (*_table(rows), "")]
        for name, stage in self.stages.items():
            if name.startswith("tests") or stage["status"] not in GOOD:
                lines += [f"{name}: {stage['status']}", *(f"  {line}" for line in stage["last_lines"])]
        return "\n".join([*lines, *["This was a rehearsal: its figures mean nothing."] * self.rehearsal])
