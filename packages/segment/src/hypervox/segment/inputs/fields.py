"""The names of features, and their columns as a scan stores them. This module needs no torch."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from hypervox import io

from ..data.scans import field_of

if TYPE_CHECKING:
    from torch import Tensor

HEIGHT = "height"
INTENSITY = "intensity"
RETURNS = "returns"
COLOUR = ("red", "green", "blue")
RETURN_FIELDS = ("return_number", "number_of_returns")
_Values = TypeVar("_Values", np.ndarray, "Tensor")


def expand_names(listed: str | Iterable[str]) -> list[str]:
    """Field names from the user's words, with the height last."""
    texts = [listed] if isinstance(listed, str) else listed
    words = [word.strip() for text in texts for word in text.split(",") if word.strip()]
    groups = {"colour": COLOUR, "color": COLOUR, "none": ()}
    return sorted(dict.fromkeys(name for word in words for name in groups.get(word, (word,))), key=HEIGHT.__eq__)


def has_feature(cloud: io.PointCloud, name: str) -> bool:
    return name in cloud.fields or (name == RETURNS and set(RETURN_FIELDS) <= set(cloud.fields))


def other_returns(number: _Values, count: _Values) -> list[_Values]:
    """Whether each point's pulse had an earlier return, and whether it had a later one."""
    return [number > 1, (number > 0) & (number < count)]


def columns_of(cloud: io.PointCloud, name: str, rows: np.ndarray | slice) -> np.ndarray:
    """A field, or the two flags of `other_returns`, as float32 `(N, width)`."""
    if name == RETURNS and name not in cloud.fields:
        number, count = (columns_of(cloud, field, rows)[:, 0] for field in RETURN_FIELDS)
        return np.stack(other_returns(number, count), axis=1).astype(np.float32)
    with np.errstate(over="ignore"):
        values = field_of(cloud, name, "features")[rows].astype(np.float32)
    if not np.isfinite(values).all():
        raise ValueError(f"the feature {name!r} has values that are NaN, infinite or beyond float32")
    return values[:, None] if values.ndim == 1 else values
