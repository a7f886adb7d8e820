"""Progress bars, warnings and tables."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from tqdm import tqdm


def progress(title: str, total: int | None, unit: str, *, hidden: bool, initial: int = 0) -> Any:
    """A bar on standard error, which is redrawn seldom when that is a log file. Quick passes over files show none."""
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(
        desc=title,
        total=total,
        initial=initial,
        unit=f" {unit}",
        unit_scale=unit == "points",
        leave=False,
        disable=hidden,
        mininterval=interval,
        delay=0 if unit == "steps" else interval,
    )


def warn(message: str) -> None:
    tqdm.write(f"hypervox: warning: {message}", file=sys.stderr)


def printable(text: str) -> str:
    """Escape control characters, which a name from a file could use to break a table or steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def table(rows: Iterable[Sequence[str]], alignment: str) -> str:
    """Pad the cells into columns. `alignment` has a `<` or a `>` for each."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, alignment, widths, strict=True)).rstrip()
        for row in cells
    )
