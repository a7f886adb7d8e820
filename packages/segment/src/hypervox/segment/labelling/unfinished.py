"""The note by which a folder of results is resumed. It lies beside the folder for as long as a run is unfinished."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hypervox import io

from ..data.destinations import is_taken, stamp_of

VERSION = 1


class Unfinished:
    """Remembers a run's settings, and the older results that it was going to replace.

    Args:
        folder: Where the results go, or None if there is only one, which needs no note.
        settings: All that decides the results, as plain values by name.
    """

    def __init__(self, folder: Path | None, settings: Mapping[str, object]) -> None:
        self._folder = folder.resolve() if folder else Path()
        self._path = folder and self._folder.parent / f".{self._folder.name}.unfinished.json"
        self._settings = settings

    def finished(self, outputs: Sequence[Path]) -> set[Path]:
        """The outputs that a resumed run keeps. They are written atomically, so one that exists is whole."""
        settings, outdated = self._read()
        found = {path for path in outputs if is_taken(path) and outdated.get(self._name(path)) != stamp_of(path)}
        if found and (changed := [name for name, value in self._settings.items() if settings.get(name) != value]):
            raise ValueError(
                f"{self._folder}: cannot resume a run that had another {changed[0]}; "
                "repeat it as it was, or choose another `out`, or give `overwrite` in place of `resume`"
            )
        return found

    def begin(self, waiting: Sequence[Path]) -> None:
        outdated = {self._name(path): stamp_of(path) for path in waiting if is_taken(path)}
        note = {"version": VERSION, "settings": self._settings, "outdated": outdated}
        if self._path:
            # The folder above may be someone else's. Resuming then goes by which results exist.
            with suppress(OSError), io.atomic_write(self._path) as file:
                file.write(json.dumps(note).encode())

    def end(self) -> None:
        if self._path:
            with suppress(OSError):
                self._path.unlink()

    def _name(self, output: Path) -> str:
        return Path(os.path.relpath(output.resolve(), self._folder)).as_posix()

    def _read(self) -> tuple[Mapping[str, object], dict[str, tuple[int, ...]]]:
        if self._path is None or not self._path.exists():
            return self._settings, {}
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            note = json.loads(self._path.read_bytes())
            if note["version"] == VERSION:
                return dict(note["settings"]), {name: tuple(stamp) for name, stamp in note["outdated"].items()}
        raise io.FileFormatError(f"{self._path}: not a version {VERSION} note of an unfinished run; delete it")
