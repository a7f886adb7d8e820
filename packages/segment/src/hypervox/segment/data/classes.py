"""Classes, and the codes that stand for them in a file."""

import numbers
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hypervox import io

from .scans import field_of

IGNORED = -1
MAX_CLASSES = 1000
LAS_FIELD = "classification"
_LAS_NOISE = (7, 18)
NEVER_CLASSIFIED = 0
UNCLASSIFIED = 1

ClassMap = Mapping[str, int | Iterable[int]] | Iterable[tuple[str, int | Iterable[int]]]


def codes_of(cloud: io.PointCloud, field: str) -> np.ndarray:
    """A cloud's labels. They may be stored as floats, where NaN is no label."""
    codes = field_of(cloud, field, "labels")
    if codes.ndim != 1:
        raise ValueError(f"the field {field!r} has {codes.shape[1]} values for each point, but a label is one")
    if codes.dtype.kind == "f" and (odd := np.isinf(codes) | (np.floor(codes) < codes)).any():
        raise ValueError(f"labels must be whole numbers, but the field {field!r} holds {codes[odd][0]:g}")
    return codes


def withheld(cloud: io.PointCloud) -> np.ndarray:
    flags = cloud.fields.get("withheld")
    is_flag = flags is not None and flags.ndim == 1 and flags.dtype.kind in "biuf"
    return cloud.fields["withheld"] > 0 if is_flag else np.zeros(len(cloud), bool)


@dataclass(frozen=True)
class Classes:
    """What a model tells apart.

    Attributes:
        field: The field that holds labels.
        names: The classes, in the order of the network's scores.
        codes: Each class's codes. A prediction is written as the first.
        rest: The name of the class that also takes every unlisted code, if one does.
    """

    field: str
    names: tuple[str, ...]
    codes: tuple[tuple[int, ...], ...]
    rest: str | None = None

    def __post_init__(self) -> None:
        if not 2 <= len(self.names) <= MAX_CLASSES:
            raise ValueError(f"there must be 2 to {MAX_CLASSES} classes in {self.field!r}, not {len(self.names)}")
        for name, codes in zip(self.names, self.codes, strict=True):
            if not (isinstance(name, str) and name.strip() and codes):
                raise ValueError(f"a class needs a name and a code, but {name!r} has the codes {list(codes)}")
        every_code = [code for codes in self.codes for code in codes]
        for what, values in (("name", self.names), ("code", every_code)):
            value, count = Counter(values).most_common(1)[0]
            if count > 1:
                raise ValueError(f"the {what} {value!r} is given to {count} classes")
        if not -(2**31) <= min(every_code) <= max(every_code) < 2**32:
            raise ValueError(f"class codes must fit 32 bits, but they run from {min(every_code)} to {max(every_code)}")
        if self.rest is not None and self.rest not in self.names:
            raise ValueError(f"`rest` must be one of the classes, not {self.rest!r}")

    @classmethod
    def of(cls, field: str, classes: ClassMap, rest: str | None = None) -> "Classes":
        """From names and their codes. If `rest` is not among them, it is added with the code 1, LAS's unclassified."""
        pairs = [
            (name, whole_codes("classes", codes))
            for name, codes in (classes.items() if isinstance(classes, Mapping) else classes)
        ]
        if rest is not None and rest not in dict(pairs):
            if any(UNCLASSIFIED in codes for _, codes in pairs):
                raise ValueError(f"the code 1 is taken, so list {rest!r} in `classes` too, with a code to write")
            pairs.append((rest, (UNCLASSIFIED,)))
        return cls(field, tuple(name for name, _ in pairs), tuple(codes for _, codes in pairs), rest)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def listed(self) -> list[int]:
        """The codes of all the classes."""
        return [code for codes in self.codes for code in codes]

    def indices(self, codes: np.ndarray) -> np.ndarray:
        """The number of each code's class, or -1."""
        class_of_kind = [*(number for number, own in enumerate(self.codes) for _ in own), IGNORED]
        return np.array(class_of_kind, np.int16)[kinds_of(self, codes)]

    def unlabelled(self, cloud: io.PointCloud) -> np.ndarray:
        """Which points have LAS's code 0, "never classified". It is no label, unless a class lists it."""
        if self.field != LAS_FIELD or any(NEVER_CLASSIFIED in codes for codes in self.codes):
            return np.zeros(len(cloud), bool)
        return codes_of(cloud, LAS_FIELD) == NEVER_CLASSIFIED

    def set_aside(self, cloud: io.PointCloud) -> np.ndarray:
        """Which points take no part: the withheld, and in LAS the noise (7 and 18) unless a class lists its code."""
        aside = withheld(cloud)
        if cloud.header is not None and LAS_FIELD in cloud.fields:
            listed = {code for codes in self.codes for code in codes} if self.field == LAS_FIELD else set()
            aside |= np.isin(codes_of(cloud, LAS_FIELD), [code for code in _LAS_NOISE if code not in listed])
        return aside


def kinds_of(classes: Classes, codes: np.ndarray) -> np.ndarray:
    """The place of each code among all those listed, or `IGNORED`. The rest count as their class's first code."""
    listed = np.array([code for own in classes.codes for code in own])
    order = np.argsort(listed)
    kinds = order[np.searchsorted(listed[order], codes).clip(max=len(listed) - 1)]
    rest = IGNORED if classes.rest is None else sum(map(len, classes.codes[: classes.names.index(classes.rest)]))
    return np.where(listed[kinds] == codes, kinds, np.where(np.isnan(codes), IGNORED, rest)).astype(np.int32)


def whole_codes(argument: str, codes: object) -> tuple[int, ...]:
    listed: list[Any] = list(codes) if isinstance(codes, Iterable) else [codes]
    if not all(isinstance(code, numbers.Integral) for code in listed):
        raise ValueError(f"the codes in `{argument}` must be whole numbers, not {codes!r}")
    return tuple(dict.fromkeys(map(int, listed)))
