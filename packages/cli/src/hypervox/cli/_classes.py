"""Classes, and the codes that stand for them in a file."""

import argparse
from collections import Counter
from dataclasses import dataclass

import numpy as np

from hypervox import io

from ._scans import field_of

IGNORED = -1
MAX_CLASSES = 1000


def parse_class(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, listed = text.rpartition("=")
    try:
        codes = tuple(dict.fromkeys(int(code) for code in listed.split(",")))
    except ValueError:
        codes = ()
    if not name.strip() or not codes:
        raise argparse.ArgumentTypeError(f"must be a name and its codes, such as vegetation=5,3,4, not {text!r}")
    return name.strip(), codes


def codes_of(cloud: io.PointCloud, field: str) -> np.ndarray:
    """A cloud's labels. They may be stored as floats, where NaN is no label."""
    codes = field_of(cloud, field, "labels")
    if codes.ndim != 1:
        raise ValueError(f"the field {field!r} has {codes.shape[1]} values for each point, but a label is one")
    if codes.dtype.kind == "f" and (odd := np.isinf(codes) | (np.floor(codes) < codes)).any():
        raise ValueError(f"labels must be whole numbers, but the field {field!r} holds {codes[odd][0]:g}")
    return codes


@dataclass(frozen=True)
class Classes:
    """The field that holds labels, and each class's name and codes. A prediction is written as the first code."""

    field: str
    names: tuple[str, ...]
    codes: tuple[tuple[int, ...], ...]

    def __post_init__(self) -> None:
        if not 2 <= len(self.names) <= MAX_CLASSES:
            raise ValueError(f"there must be 2 to {MAX_CLASSES} classes in {self.field!r}, not {len(self.names)}")
        every_code = [code for codes in self.codes for code in codes]
        for what, values in (("name", self.names), ("code", every_code)):
            value, count = Counter(values).most_common(1)[0]
            if count > 1:
                raise ValueError(f"the {what} {value!r} is given to {count} classes")
        if not -(2**31) <= min(every_code) <= max(every_code) < 2**32:
            raise ValueError(f"class codes must fit 32 bits, but they run from {min(every_code)} to {max(every_code)}")

    @classmethod
    def each_code(cls, field: str, codes: np.ndarray) -> "Classes":
        present = [int(code) for code in np.unique(codes[~np.isnan(codes)])]
        return cls(field, tuple(map(str, present)), tuple((code,) for code in present))

    def __len__(self) -> int:
        return len(self.names)

    def indices(self, codes: np.ndarray) -> np.ndarray:
        """The class of each code, or `IGNORED`."""
        listed, index = np.array(sorted((code, i) for i, own in enumerate(self.codes) for code in own)).T
        place = np.searchsorted(listed, codes).clip(max=len(listed) - 1)
        return np.where(listed[place] == codes, index[place], IGNORED).astype(np.int16)

    def labelled(self, cloud: io.PointCloud, indices: np.ndarray) -> io.PointCloud:
        """The cloud with these classes. The field is added, or widened, if need be; `IGNORED` points keep theirs."""
        first = np.array([codes[0] for codes in self.codes])
        old = codes_of(cloud, self.field) if self.field in cloud.fields else np.zeros(len(cloud), np.uint8)
        dtype = next(t for t in (old.dtype, np.uint16, np.int32, np.int64) if _holds(t, first, old.dtype))
        new = np.where(indices == IGNORED, old.astype(dtype), first.astype(dtype)[indices])
        return cloud.with_fields(**{self.field: new})


def _holds(dtype: np.typing.DTypeLike, codes: np.ndarray, old: np.dtype) -> bool:
    with np.errstate(over="ignore"):
        return dtype == np.int64 or (np.can_cast(old, dtype) and bool((codes.astype(dtype) == codes).all()))
