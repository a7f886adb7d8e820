"""Colours for classes, plain text, and saving."""

import itertools
import os
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from hypervox import io

from ..data.classes import LAS_FIELD, Classes
from ..data.destinations import check_outputs
from ..data.file_kinds import PICTURE_SUFFIXES

MAX_NAMED = 40
_NO_CLASS = "#e4e4e4"
# By ASPRS code, as LAS viewers have them: grey, brown earth, three greens, red roofs, blue water, yellow wires.
_LAS = {
    1: "#8c8c8c",
    2: "#c9a066",
    3: "#b4e069",
    4: "#58b947",
    5: "#17703c",
    6: "#d6402c",
    7: "#e040d0",
    9: "#3d8fe0",
    10: "#6b4a3a",
    11: "#404048",
    13: "#f4e98a",
    14: "#f2d018",
    15: "#f08c1c",
    16: "#3fd0c8",
    17: "#6a4fd0",
    18: "#8a1860",
}
_CODE_BY_NAME = {"ground": 2, "vegetation": 5, "building": 6, "water": 9}
_CANDIDATES = np.array(list(itertools.product(np.linspace(0.05, 0.95, 7), repeat=3)))
# The eye tells greens apart best, and blues worst.
_SENSITIVITY = np.array([3, 4, 2])
# Names are the user's, and a dollar sign in one is not mathematics.
plain_text = matplotlib.rc_context({"text.parse_math": False, "text.usetex": False})


def colours_of(classes: Classes) -> np.ndarray:
    """One for each class, and then a pale grey, which -1 indexes. Classes with no usual colour get distinct ones."""
    # A survey whose ground is not 2 has codes of its own, as DALES does.
    by_name = [_CODE_BY_NAME.get(name.lower()) for name in classes.names]
    pairs = list(zip(by_name, classes.codes, strict=True))
    is_las = classes.field == LAS_FIELD and all(code in (None, *codes) or code == 5 for code, codes in pairs)
    usual = [_LAS.get(code or (codes[0] if is_las else 0)) for code, codes in pairs]
    chosen = {number: to_rgb(colour) for number, colour in enumerate(usual) if colour and colour not in usual[:number]}
    gaps = np.min([_gaps(colour) for colour in (to_rgb("white"), to_rgb(_NO_CLASS), *chosen.values())], axis=0)
    for number in range(len(classes)):
        if number not in chosen:  # the colour farthest from all those so far
            chosen[number] = tuple(_CANDIDATES[gaps.argmax()])
            gaps = np.minimum(gaps, _gaps(chosen[number]))
    return np.array([*(chosen[number] for number in range(len(classes))), to_rgb(_NO_CLASS)])


def _gaps(colour: tuple[float, ...]) -> np.ndarray:
    return (_SENSITIVITY * (_CANDIDATES - colour) ** 2).sum(1)


def save(figure: Figure, path: str | os.PathLike[str], overwrite: bool) -> None:
    check_outputs([Path(path)], [], PICTURE_SUFFIXES, overwrite=overwrite)
    with io.atomic_write(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=110)
