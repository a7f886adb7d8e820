"""The one writer of files. It is here, in the lowest package, so that every other package can use it."""

import errno
import io
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


def _watched(method: Callable[..., object], pretend: Callable[..., object] = lambda *_: 0) -> Any:
    """A method of `_Draft` that notes its failure, and that only pretends once there has been one."""

    def call(self: "_Draft", *arguments: object) -> object:
        if self.failure is not None:
            return pretend(*arguments)
        try:
            return method(self, *arguments)
        except BaseException as error:
            # An error with no number is the caller's mistake, such as text for bytes, and nothing was written.
            is_mistake = isinstance(error, Exception) and getattr(error, "errno", None) in (None, errno.EINVAL)
            if not is_mistake:
                self.failure = error
            raise

    return call


class _Draft(io.BufferedRandom):
    """A new file that remembers its first failure, which a library may swallow or turn into an error of its own.

    From then on it drops what it is given, since libraries go on writing in destructors, where an error aborts.
    """

    failure: BaseException | None = None
    has_lent_descriptor = False

    write = _watched(io.BufferedRandom.write, lambda data: memoryview(data).nbytes)
    read = _watched(io.BufferedRandom.read, lambda *_: b"")
    readinto = _watched(io.BufferedRandom.readinto)
    seek = _watched(io.BufferedRandom.seek)
    truncate = _watched(io.BufferedRandom.truncate)
    flush = _watched(io.BufferedRandom.flush)

    def fileno(self) -> int:
        self.has_lent_descriptor = True
        return super().fileno()


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` only when the block ends without an error.

    The data goes to a hidden file beside `path`, which is flushed to the disk and renamed. So an error, an interrupt
    or a kill leaves the old file or the whole new one, and only a kill leaves the hidden file behind. The old file's
    permissions are kept, and a symbolic link is followed. The file may be closed inside the block, as an
    `io.TextIOWrapper` does.

    Raises:
        OSError: The file could not be written, even if the library that was given it swallowed that error or raised
            another. Its `filename` is `path`.

    Example:
        >>> with atomic_write("model.pt") as file:  # doctest: +SKIP
        ...     torch.save(model.state_dict(), file)
    """
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder")
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is not a regular file, so it cannot be replaced")
    temporary = target.with_name(f".{target.name[:48]}.{secrets.token_hex(4)}.tmp")
    try:
        with _drafting(temporary) as draft:
            with suppress(OSError):  # there is no old file, or the file system has no permissions
                shutil.copymode(target, temporary)
            yield draft
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            temporary.unlink()
        # An error of a write names no file, and one of the hidden file would puzzle the user.
        if isinstance(error, OSError) and error.filename == os.fspath(temporary):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


@contextmanager
def _drafting(temporary: Path) -> Iterator[_Draft]:
    """A new file that is on the disk when the block ends. A failure to write it is raised with its name."""
    with io.FileIO(os.fspath(temporary), "x+") as raw:
        # The caller may close the draft, so the descriptor stays with `raw`, which still has to be synchronised.
        borrowed = io.FileIO(raw.fileno(), "r+", closefd=False)
        borrowed.name = raw.name
        draft = _Draft(borrowed)
        try:
            yield draft
            _finish(draft, raw)
        except Exception as error:
            cause = draft.failure or error
            if isinstance(cause, OSError) and not cause.filename and (draft.failure or cause.errno in _NO_ROOM):
                raise OSError(cause.errno, cause.strerror, raw.name) from None
            # `torch.save` meets an interrupt between two writes with an error of its own.
            if isinstance(error.__context__, KeyboardInterrupt) and isinstance(error, RuntimeError):
                cause = error.__context__
            if cause is error:
                raise
            raise cause from None
        finally:
            draft.failure = ValueError("the block has ended")
            borrowed.close()


def _finish(draft: _Draft, raw: io.FileIO) -> None:
    draft.close()
    if draft.failure is None:
        try:
            if draft.has_lent_descriptor:
                # Pillow writes through the descriptor, and takes a write that was cut short for a whole one.
                # A full disk refuses one more byte.
                size = raw.seek(0, os.SEEK_END)
                raw.write(b"\0")
                raw.truncate(size)
            os.fsync(raw.fileno())
        except OSError as error:
            draft.failure = error
    if draft.failure is not None:
        raise draft.failure
