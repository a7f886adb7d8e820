"""The labels that predictions are scored against."""

import numpy as np

from hypervox import io

from .._messages import naming, warn
from .._scores import Scores
from ..data.classes import LAS_FIELD, UNCLASSIFIED, Classes, codes_of
from ..data.scans import Scan

# A labelled file shows it within its first few points, so these are read in small chunks.
_CHUNK = 50_000


def reference_of(cloud: io.PointCloud, classes: Classes) -> np.ndarray:
    """Each point's true code, or NaN if it has no label."""
    return np.where(classes.unlabelled(cloud), np.nan, codes_of(cloud, classes.field))


def check_labelled(scan: Scan, classes: Classes) -> None:
    """Refuse a scan that has points but no labels, before any time is spent on it."""
    # Some raw tiles are "unclassified" throughout. That is a label only for a model that gives the code a meaning.
    meaning = next((name for name, own in zip(classes.names, classes.codes, strict=True) if UNCLASSIFIED in own), None)
    blanks = [UNCLASSIFIED] if classes.field == LAS_FIELD and meaning in (None, classes.rest, "other") else []
    has_points = False
    with naming(scan):
        for cloud in scan.chunks(_CHUNK):
            codes = reference_of(cloud, classes)[~classes.set_aside(cloud)]
            if not (np.isnan(codes) | np.isin(codes, blanks)).all():
                return
            has_points |= len(codes) > 0
        if has_points:
            raise ValueError(f"no point has a label in {classes.field!r}, so there is nothing to score against")


def warn_of_absent_classes(scores: Scores) -> None:
    """Many surveys leave a whole class, such as vegetation, unclassified. Good labels then score badly."""
    names = scores.classes.names
    merged = Scores(scores.classes)
    merged.confusion = scores.confusion.copy()
    remarks = []
    for name in scores.absent:
        number = names.index(name)
        if (given := scores.confusion[:, number]).any():
            host = given.argmax()
            merged.confusion[:, host] += given
            merged.confusion[:, number] = 0
            remarks.append(f"{name!r} as {names[host]!r}")
    if scores.absent:
        lack = f"the reference has no point of {' or '.join(map(repr, scores.absent))}"
        remedy = f"; counting {' and '.join(remarks)}, the mean IoU is {merged.mean_iou:.3f}, not {scores.mean_iou:.3f}"
        warn(lack + (remedy if remarks else ", so the scores say nothing of that"))
