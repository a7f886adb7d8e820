"""What every reader and writer shares: the error type, and atomic replacement."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import BinaryIO

from hypervox.coords import atomic_write as atomic_write

PathLike = str | os.PathLike[str]


class FileFormatError(ValueError):
    """A file is truncated, malformed or of an unknown format. The message names the file and the cause."""


@contextmanager
def reading(path: PathLike, library: str | None = None) -> Iterator[None]:
    """Report a parser's `ValueError` as a `FileFormatError` of `path`.

    Third-party decoders raise all sorts on bad input, so with `library` named, anything that they raise counts.
    """
    try:
        yield
    except (FileFormatError, FileNotFoundError, IsADirectoryError, PermissionError, ImportError):
        raise
    except BaseException as error:
        # A Rust panic does not derive from Exception.
        is_failure = isinstance(error, Exception) or type(error).__name__ == "PanicException"
        if library is not None and is_failure:
            raise FileFormatError(f"{path}: truncated or malformed {library} data ({error})") from error
        if isinstance(error, ValueError):
            raise FileFormatError(f"{path}: {error}") from error
        raise


def bytes_left(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def optional_module(name: str, format_name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"reading {format_name} needs {name}, which the extra 'events' of hypervox-io installs"
        ) from error
