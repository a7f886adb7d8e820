"""Replacing a file whole or not at all, whatever the library that writes it does with errors."""

import errno
import io
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any, BinaryIO

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


def _watched(method: Callable[..., Any], pretend: Callable[..., Any] = lambda *_: 0) -> Any:
    def call(self: "Draft", *arguments: Any) -> Any:
        if self.failure is None:
            try:
                return method(self, *arguments)
            except BaseException as error:
                # Without a number it is the caller's mistake, such as text for bytes, and nothing was written.
                if getattr(error, "errno", None) in (None, errno.EINVAL):
                    raise
                self.failure = error
                if not self.signals.are_held:
                    raise
        return pretend(*arguments)

    return call


class Draft(io.BufferedRandom):
    """A new file that remembers its first failure, which a library may swallow or turn into an error of its own.

    From then on it drops what it is given, since libraries go on writing in destructors, where an error aborts.
    """

    failure: BaseException | None = None
    signals: "_Signals"
    _has_lent_descriptor = False

    write = _watched(io.BufferedRandom.write, lambda data: memoryview(data).nbytes)
    read = _watched(io.BufferedRandom.read, lambda *_: b"")
    readinto = _watched(io.BufferedRandom.readinto)
    seek = _watched(io.BufferedRandom.seek)
    truncate = _watched(io.BufferedRandom.truncate)
    flush = _watched(io.BufferedRandom.flush)

    def fileno(self) -> int:
        self._has_lent_descriptor = True
        return super().fileno()

    def finish(self) -> None:
        self.flush()
        if self._has_lent_descriptor:
            # Pillow writes through it, and takes a write cut short for a whole one. A full disk refuses one more byte.
            size = self.seek(0, os.SEEK_END)
            self.write(b"\0")
            self.flush()
            self.truncate(size)
        self.check()
        os.fsync(super().fileno())
        self.close()
        self.check()

    def check(self) -> None:
        """Raise what has been held back."""
        self.signals.deliver()
        if self.failure is not None:
            raise self.failure


class _Signals:
    """Stands before Python's signal handlers, to hold them back and to see whether one broke into a draft's method."""

    def __init__(self) -> None:
        self.are_held = False
        self.draft: Draft | None = None
        self._handlers: dict[int, Any] = {}
        self._waiting: list[int] = []

    def install(self) -> None:
        if threading.current_thread() is threading.main_thread():  # handlers run in no other
            for number in signal.valid_signals():
                if callable(handler := signal.getsignal(number)):
                    self._handlers[number] = handler
                    signal.signal(number, self._handle)
        self.are_held = True

    def remove(self) -> None:
        try:
            for number, handler in self._handlers.items():
                if signal.getsignal(number) == self._handle and threading.current_thread() is threading.main_thread():
                    signal.signal(number, handler)
        finally:
            self.are_held = False
        self.deliver()

    def deliver(self) -> None:
        while self._waiting:
            number = self._waiting.pop(0)
            self._handlers[number](number, None)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.are_held:
            self._waiting.append(number)
            return
        try:
            self._handlers[number](number, frame)
        except BaseException as error:
            if self.draft is not None and frame is not None and frame.f_code is Draft.write.__code__:
                self.draft.failure = error
            raise


def atomic_write(path: str | os.PathLike[str]) -> AbstractContextManager[BinaryIO]:
    """Open a binary file that replaces `path` only when the block ends without an error.

    The data goes to a hidden file beside `path`, which is flushed to the disk and renamed. So an error, an interrupt
    or a kill leaves the old file or the whole new one, and only a kill leaves the hidden file behind. The old file's
    permissions are kept, and a symbolic link is followed.

    A write that fails or is interrupted ends the block with that `OSError` or `KeyboardInterrupt`, even if the
    library that was given the file swallowed it or raised something else.

    Raises:
        OSError: The file could not be written. Its `filename` is `path`.

    Example:
        >>> with atomic_write("model.pt") as file:  # doctest: +SKIP
        ...     torch.save(model.state_dict(), file)
    """
    return drafting(path, sheltered=False)


@contextmanager
def drafting(path: str | os.PathLike[str], sheltered: bool) -> Iterator[Draft]:
    """`atomic_write`. With `sheltered`, failures and signals wait for `Draft.check` or the end of the block."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder")
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is not a regular file, so it cannot be replaced")
    temporary = target.with_name(f".{target.name[:48]}.{secrets.token_hex(4)}.tmp")
    signals, draft, is_ours = _Signals(), None, True
    try:
        signals.install()
        signals.draft = draft = Draft(io.FileIO(os.fspath(temporary), "x+"))
        draft.signals = signals
        with suppress(OSError):  # there is no old file, or the file system has no permissions
            shutil.copymode(target, temporary)
        signals.are_held, is_ours = sheltered, False
        draft.check()
        yield draft
        is_ours = True
        draft.finish()
        os.replace(temporary, target)
    except BaseException as error:
        signals.are_held = True
        cause = error
        if draft is not None:
            if draft.failure is not None and isinstance(error, Exception):
                cause, is_ours = draft.failure, True
            draft.failure = ValueError("the file was abandoned")
            with suppress(OSError):
                draft.raw.close()
            temporary.unlink(missing_ok=True)
        # Some libraries write through the descriptor, and their errors name no file.
        if isinstance(cause, OSError) and cause.errno and (is_ours or (cause.errno in _NO_ROOM and not cause.filename)):
            raise OSError(cause.errno, cause.strerror, os.fspath(path)) from None
        if cause is error:
            raise
        raise cause from None
    finally:
        signals.remove()
