"""Errors, warnings, news and tables."""

import re
import sys
from collections.abc import Iterable, Sequence

from tqdm import tqdm

from hypervox import segment

# The library's messages name its arguments, in backticks. Most have the flag of the same name.
_ARGUMENT = re.compile(
    r"`(architecture|block_size|classes|confidence|device|features|field|format|join|keep|learning_rate|metrics|out"
    r"|overlap|overwrite|plot|precision|relabel|rest|resume|scratch|skip_nan|start|unit|val|val_every|views|voxel_size)`"
)
_FLAGS = {"architecture": "--model", "start": "--from", "classes": "--class"}
_MAX_UNLISTED = 12


def with_flags(message: str) -> str:
    """The message on one line, with flags for the library's arguments."""
    line = _ARGUMENT.sub(lambda found: _FLAGS.get(found[1], f"--{found[1].replace('_', '-')}"), message)
    return printable(" ".join(line.splitlines()))


def tell(news: str | segment.Scores) -> None:
    print(printable(news) if isinstance(news, str) else scores_table(news), flush=True)


def warn(message: str) -> None:
    tqdm.write(f"hypervox: warning: {message}", file=sys.stderr)


def complain(message: str) -> None:
    print(f"hypervox: error: {with_flags(message)}", file=sys.stderr)


def explain(error: Exception, memory_advice: str | None = None) -> str | None:
    """The message for a failure that the user can put right. Anything else is a bug, and keeps its traceback."""
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, OSError | ValueError | ImportError | NotImplementedError):
        return str(error)
    # torch reports exhausted memory as a RuntimeError.
    if isinstance(error, MemoryError) or any(sign in str(error) for sign in ("out of memory", "allocate memory")):
        return f"out of memory; {memory_advice}" if memory_advice else "out of memory"
    return None


def printable(text: str) -> str:
    """Escape control characters, which a name from a file could use to break a table or steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def crs_name(crs: str) -> str:
    """The name in a CRS's WKT, which would fill the screen; or its code."""
    title = re.match(r'\w+\["([^"]+)"', crs)
    return title[1] if title else crs


def table(rows: Iterable[Sequence[str]], alignment: str) -> str:
    """Pad the cells into columns. `alignment` has a `<` or a `>` for each."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, alignment, widths, strict=True)).rstrip()
        for row in cells
    )


def scores_table(scores: segment.Scores) -> str:
    """IoU by class, and then where the points of unlisted codes went."""
    summary = scores.summary()
    sizes = scores.confusion.sum(1)
    rows = [("class", "points", "IoU")]
    for (name, iou), size in zip(scores.iou.items(), sizes, strict=True):
        rows.append((name, f"{size:,}", "-" if iou is None else f"{iou:.3f}"))
    rows.append(("mean IoU", "", f"{scores.mean_iou:.3f}"))
    rows.append(("accuracy", f"{sizes.sum():,}", f"{summary['accuracy']:.3f}"))
    if not scores.unlisted:
        return table(rows, "<>>")
    others = [("unlisted code", "points", "labelled as")]
    for code, counts in sorted(scores.unlisted.items(), key=lambda item: -item[1].sum())[:_MAX_UNLISTED]:
        largest = [number for number in (-counts).argsort(kind="stable")[:3] if counts[number]]
        shares = ", ".join(f"{scores.classes.names[number]} {counts[number] / counts.sum():.0%}" for number in largest)
        others.append((str(code), f"{counts.sum():,}", shares))
    total = sum(counts.sum() for counts in scores.unlisted.values())
    if rest := scores.classes.rest:
        counted = f"the {total:,} points of unlisted codes are scored as {printable(rest)}"
    else:
        counted = (
            f"counting the {total:,} points of unlisted codes as errors gives {summary['mean_iou_with_unlisted']:.3f}"
        )
    verdict = f"{counted}; to teach them, train with a --class for each class, old and new"
    return f"{table(rows, '<>>')}\n\n{table(others, '<><')}\n{verdict}"
