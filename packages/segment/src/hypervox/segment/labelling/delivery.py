"""Putting predictions into a cloud, and clouds into a file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hypervox import io

from ..data.classes import IGNORED, LAS_FIELD, UNCLASSIFIED, Classes, codes_of
from ..data.file_kinds import LABEL_ENDINGS
from .passes import Answers

CONFIDENCE = "confidence"
# Beside 0 and the negative codes, these mean that a point has no class yet, in fields other than LAS's.
_IGNORE_CODES = (255, 65535)


@dataclass(frozen=True)
class Delivery:
    """What goes into a result. `Labeller.label` describes the attributes."""

    classes: Classes
    field: str
    keep: tuple[int, ...]
    relabel: bool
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

    def unprotected(self, answers: Answers, output: Path | None = None) -> Answers:
        """The answers, with the class `IGNORED` for the points whose codes are kept."""
        old = self.old_codes(answers.cloud)
        is_kept = np.isin(old, self.keep)
        if not self.relabel and self._replaces_labels(answers.cloud, output):
            is_kept |= self._has_no_class(old)
        return answers._replace(classes=np.where(is_kept, IGNORED, answers.classes))

    def _replaces_labels(self, cloud: io.PointCloud, output: Path | None) -> bool:
        # Bare labels are a data set's submission, into which none of its truth may pass.
        is_bare = output is not None and _is_bare(output)
        return self.field in cloud.fields and self.field in (self.classes.field, LAS_FIELD) and not is_bare

    def _has_no_class(self, codes: np.ndarray) -> np.ndarray:
        """Which codes stand for something that the model does not know, as opposed to nothing yet."""
        nothing = (UNCLASSIFIED,) if self.field == LAS_FIELD else _IGNORE_CODES
        return (codes > 0) & ~np.isin(codes, [*nothing, *self.classes.listed])

    def labelled(self, answers: Answers) -> io.PointCloud:
        """The cloud with these classes. The field is added, or widened, if need be."""
        first = np.array([codes[0] for codes in self.classes.codes])
        old = self.old_codes(answers.cloud)
        dtype = next(t for t in (old.dtype, np.uint16, np.int32, np.int64) if _holds(t, first, old.dtype))
        is_kept = answers.classes == IGNORED
        fields = {self.field: np.where(is_kept, old.astype(dtype), answers.codes.astype(dtype))}
        if self.confidence:
            fields[CONFIDENCE] = np.where(is_kept, np.float32(0), answers.confidence)
        return answers.cloud.with_fields(**fields)

    def check_output(self, path: Path) -> None:
        if self.confidence and _is_bare(path):
            raise ValueError(f"{path}: a file of bare labels cannot hold the `confidence`; write PLY or LAZ")

    def write(self, path: Path, chunks: Iterator[io.PointCloud]) -> None:
        if _is_bare(path):
            io.write_labels(path, np.concatenate([chunk.fields[self.field] for chunk in chunks]))
        else:
            io.write_chunks(path, chunks)


def _is_bare(path: Path) -> bool:
    return path.name.lower().endswith(LABEL_ENDINGS)


def _holds(dtype: np.typing.DTypeLike, codes: np.ndarray, old: np.dtype) -> bool:
    with np.errstate(over="ignore"):
        return dtype == np.int64 or (np.can_cast(old, dtype) and bool((codes.astype(dtype) == codes).all()))
