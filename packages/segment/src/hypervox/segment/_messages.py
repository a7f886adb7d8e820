"""Progress bars, warnings, and checks of arguments. Messages put an argument's name in backticks."""

import math
import numbers
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from hypervox import io


def progress_bar(title: str, total: int | None, unit: str, *, shown: bool, initial: int = 0) -> tqdm:
    """A bar on standard error, which is redrawn seldom when that is a log file. Quick passes over files show none."""
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(
        desc=title,
        total=total,
        initial=initial,
        unit=f" {unit}",
        unit_scale=unit == "points",
        leave=False,
        disable=not shown,
        mininterval=interval,
        delay=0 if unit == "steps" else interval,
    )


def warn(message: str) -> None:
    # From one place, so that Python shows a message once however often its file is read.
    warnings.warn(message, stacklevel=1)


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Say which file a `ValueError`, or an `OSError` with no name, is about."""
    try:
        yield
    except ValueError as error:
        if isinstance(error, io.FileFormatError) or str(error).startswith(f"{subject}: "):
            raise
        raise ValueError(f"{subject}: {error}") from error
    except OSError as error:
        if error.filename is None and error.errno is not None:
            raise OSError(error.errno, error.strerror, str(subject)) from error
        raise


@contextmanager
def telling_on_interrupt(state: Callable[[], str]) -> Iterator[None]:
    """Add to a `KeyboardInterrupt`'s arguments what is done and what is left."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.args += (state(),)
        raise


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few, and how many follow."""
    texts = list(map(str, items))
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def check_whole(name: str, value: object, least: int, most: int = 2**31 - 1) -> None:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise ValueError(f"`{name}` must be a whole number from {least} to {most}, not {value!r}")


def check_positive(name: str, value: object, *, or_zero: bool = False) -> None:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf or not (value or or_zero):
        raise ValueError(f"`{name}` must be a number{', 0 or more' if or_zero else ' above 0'}, not {value!r}")
