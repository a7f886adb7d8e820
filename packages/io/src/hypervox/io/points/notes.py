"""The comments in which we tell our own reader what the header of a PLY or PCD file cannot say.

A note is the words `hypervox VERSION KIND COLUMN VALUE`. Version 1 had none, and percent-encoded the names themselves.
"""

import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import quote, unquote

import numpy as np

from .._arrays import holds

_VERSION = 2
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_PLAIN = re.compile(r"[A-Za-z]\w*", re.ASCII)


def plain_words(names: Iterable[str]) -> dict[str, str]:
    """For each name a word that PDAL takes: letters, digits and underscores, distinct in either letter case."""
    names = list(names)
    words: dict[str, str] = {}
    taken: set[str] = set()
    for name in sorted(names, key=lambda name: not _PLAIN.fullmatch(name)):  # plain names have first choice
        stem = name
        if not _PLAIN.fullmatch(stem):
            letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
            stem = re.sub(r"[\W_]+", "_", letters).strip("_")
            stem = stem if _PLAIN.fullmatch(stem) else f"field_{stem}"
        word = stem
        number = len(taken)
        while word.lower() in taken or (word != name and word in ("rgb", "rgba")):
            word = f"{stem}_{number}"
            number = number + 1
        words[name] = word
        taken.add(word.lower())
    return {name: words[name] for name in names}


def note(kind: str, column: str, value: str) -> str:
    return f"hypervox {_VERSION} {kind} {column} {quote(value, safe='[]')}"


def name_notes(words: dict[str, str]) -> list[str]:
    return [note("name", word, name) for name, word in words.items() if word != name]


def type_notes(words: dict[str, str], given: dict[str, np.ndarray], stored: dict[str, np.ndarray]) -> list[str]:
    changed = [name for name in given if given[name].dtype != stored[name].dtype]
    return [note("type", words.get(name, name), given[name].dtype.name) for name in changed]


class Notes:
    """The notes of a header that is being read."""

    def __init__(self) -> None:
        self._values: dict[tuple[str, str], str] = {}

    def add(self, comment: list[str]) -> None:
        match comment:
            case ["hypervox", version, kind, column, value] if version.isdecimal() and kind in (
                "name",
                "type",
                "exact",
            ):
                if version != str(_VERSION):
                    raise ValueError(f"its notes are of version {version[:9]}, which needs a later hypervox")
                self._values[kind, column] = unquote(value)

    def get(self, kind: str, column: str) -> str | None:
        return self._values.get((kind, column))

    def name(self, word: str) -> str:
        return self.get("name", word) or unquote(word)

    def field(self, word: str, values: np.ndarray) -> tuple[str, np.ndarray]:
        """A column under the name and in the type that it had before it was written."""
        dtype = self.get("type", word)
        return self.name(word), values.astype(dtype) if dtype in _INTEGERS and holds(dtype, values) else values
