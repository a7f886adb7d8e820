"""What every reader and writer shares: the error type, and atomic replacement."""

import importlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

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


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` only when the block ends without an error.

    The data goes to a hidden file beside `path`, which is flushed to the disk and renamed. So a failure or a kill
    leaves the old file whole. The old file's permissions are kept, and a symbolic link is followed.

    Example:
        >>> with atomic_write("note.txt") as file:  # doctest: +SKIP
        ...     file.write(b"all or nothing")
    """
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder")
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is not a regular file, so it cannot be replaced")
    temporary = target.with_name(f".{target.name[:48]}.{secrets.token_hex(4)}.tmp")
    try:
        file = open(temporary, "x+b")  # noqa: SIM115
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


def optional_module(name: str, format_name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            f"reading {format_name} needs {name}, which the extra 'events' of hypervox-io installs"
        ) from error
