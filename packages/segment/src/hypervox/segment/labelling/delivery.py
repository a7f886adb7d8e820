"""Putting predictions into a cloud, and clouds into a file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hypervox import io

from ..data.classes import IGNORED, LAS_FIELD, Classes, codes_of
from ..data.file_kinds import LABEL_ENDINGS

CONFIDENCE = "confidence"


@dataclass(frozen=True)
class Delivery:
    """The field that gets the classes, the codes that stay as they are, and whether the confidence is added."""

    classes: Classes
    field: str
    keep: tuple[int, ...]
    confidence: bool

    def __post_init__(self) -> None:
        if self.field in ("", "x", "y", "z") or (self.confidence and self.field == CONFIDENCE):
            raise ValueError(f"the labels cannot go to a `field` named {self.field!r}")

    def old_codes(self, cloud: io.PointCloud) -> np.ndarray:
        """What a point has if it is not labelled: the input's label, but in LAS's own field whatever was there."""
        names = (self.field, self.classes.field) if self.field == LAS_FIELD else (self.classes.field, self.field)
        if present := [name for name in names if name in cloud.fields]:
            return codes_of(cloud, present[0])
        if self.keep:
            raise ValueError(f"`keep` lists codes, but there is no field {self.classes.field!r} to hold them")
        return np.zeros(len(cloud), np.uint8)

    def unprotected(self, cloud: io.PointCloud, predicted: np.ndarray) -> np.ndarray:
        """The predictions, with `IGNORED` for the points whose codes are kept."""
        return np.where(np.isin(self.old_codes(cloud), self.keep), IGNORED, predicted) if self.keep else predicted

    def labelled(self, cloud: io.PointCloud, predicted: np.ndarray, confidence: np.ndarray) -> io.PointCloud:
        """The cloud with these classes. The field is added, or widened, if need be."""
        first = np.array([codes[0] for codes in self.classes.codes])
        old = self.old_codes(cloud)
        dtype = next(t for t in (old.dtype, np.uint16, np.int32, np.int64) if _holds(t, first, old.dtype))
        fields = {self.field: np.where(predicted == IGNORED, old.astype(dtype), first.astype(dtype)[predicted])}
        if self.confidence:
            fields[CONFIDENCE] = np.where(predicted == IGNORED, np.float32(0), confidence)
        return cloud.with_fields(**fields)

    def check_output(self, path: Path) -> None:
        if self.confidence and path.name.lower().endswith(LABEL_ENDINGS):
            raise ValueError(f"{path}: a file of bare labels cannot hold the `confidence`; write PLY or LAZ")

    def write(self, path: Path, chunks: Iterator[io.PointCloud]) -> None:
        if path.name.lower().endswith(LABEL_ENDINGS):
            io.write_labels(path, np.concatenate([chunk.fields[self.field] for chunk in chunks]))
        else:
            io.write_chunks(path, chunks)


def _holds(dtype: np.typing.DTypeLike, codes: np.ndarray, old: np.dtype) -> bool:
    with np.errstate(over="ignore"):
        return dtype == np.int64 or (np.can_cast(old, dtype) and bool((codes.astype(dtype) == codes).all()))
