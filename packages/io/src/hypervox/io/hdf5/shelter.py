"""A file for h5py that never fails. h5py swallows the error of a write and later crashes the process."""

import io
from collections.abc import Callable
from typing import BinaryIO


class Shelter:
    """Passes calls on to a file, and keeps their first failure for `check`. From then on it only pretends."""

    def __init__(self, file: BinaryIO, deliver_signals: Callable[[], None]) -> None:
        self._file = file
        self._deliver_signals = deliver_signals
        self._failure: OSError | None = None

    def check(self) -> None:
        """Raise what has been held back: an interrupt, or a failure."""
        self._deliver_signals()
        if self._failure is not None:
            raise self._failure

    def _attempt(self, method: str, *arguments: object) -> int:
        if self._failure is None and not self._file.closed:
            try:
                return getattr(self._file, method)(*arguments)
            except OSError as error:
                self._failure = error
        return 0

    def write(self, data: memoryview) -> int:
        self._attempt("write", data)
        return memoryview(data).nbytes

    def read(self, size: int) -> bytes:
        buffer = bytearray(size)
        return bytes(buffer[: self.readinto(memoryview(buffer))])

    def readinto(self, buffer: memoryview) -> int:
        return self._attempt("readinto", buffer)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._attempt("seek", offset, whence)

    def tell(self) -> int:
        return self._attempt("tell")

    def truncate(self, size: int | None = None) -> int:
        return self._attempt("truncate", size)

    def flush(self) -> None:
        self._attempt("flush")
