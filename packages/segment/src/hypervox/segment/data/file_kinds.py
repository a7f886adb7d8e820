"""What kind of file is in the way of an output, so that a slip in a name cannot destroy other data."""

import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hypervox import io

from .layouts import HDF5_SUFFIXES, LIDARSEG_ENDING

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
LABEL_ENDINGS = (".label", LIDARSEG_ENDING)
_HEAD = 4096
_TEXT = rb"(\xef\xbb\xbf)?\s*"
_HDF5 = rb"\x89HDF\r\n"


class Kind(NamedTuple):
    """A kind of file.

    Attributes:
        description: Its name in messages.
        endings: The endings of names that only this kind has.
        signature: A pattern for its first bytes.
        confirm: Reads the file, where the first bytes cannot tell this kind from others.
    """

    description: str
    endings: tuple[str, ...] = ()
    signature: bytes | None = None
    confirm: Callable[[Path], bool] | None = None


def _gives(read: Callable[[Path], object], expected: type) -> Callable[[Path], bool]:
    def confirm(path: Path) -> bool:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return isinstance(read(path), expected)
        except io.FileFormatError:
            return False

    return confirm


# The first that fits a file is its kind.
KINDS = {
    "las": Kind("a LAS or LAZ scan", (".las", ".laz"), rb"LASF"),
    "ply": Kind("a PLY file", (".ply",), _TEXT + rb"(?i:ply)\s"),
    "pcd": Kind("a PCD file", (".pcd",), _TEXT + rb"(#[^\r\n]*[\r\n]+)*(VERSION|FIELDS) "),
    "cloud": Kind("a point cloud in HDF5", HDF5_SUFFIXES, _HDF5, _gives(io.load, io.PointCloud)),
    "nag": Kind("a NAG hierarchy", HDF5_SUFFIXES, _HDF5, _gives(io.read_nag, io.Hierarchy)),
    "other hdf5": Kind("an HDF5 file of other data", signature=_HDF5),
    "checkpoint": Kind("a hypervox checkpoint", (".pt", ".pth"), rb"PK\x03\x04.*hypervox segmentation model"),
    "archive": Kind("an archive or another program's checkpoint", signature=rb"PK\x03\x04|\x80[\x02-\x05]\x8a\x0a"),
    "npy": Kind("a NumPy array", signature=rb"\x93NUMPY"),
    "metrics": Kind("a metrics log", signature=rb'\{"version": \d+, "st'),
    "picture": Kind("a picture", PICTURE_SUFFIXES, rb"\x89PNG\r\n|\xff\xd8\xff[\xdb-\xfe]|%PDF-"),
    "csv": Kind("a table of points", (".csv",), rb"x,y,z[,\r\n]"),
    "labels": Kind("a file of labels", LABEL_ENDINGS),
    "onnx": Kind("an ONNX model", (".onnx",)),
}
_is_table_of_points = _gives(io.read_points, io.PointCloud)


def check_replaceable(path: Path, kind: str | None = None) -> None:
    """Refuse to write a file of `kind`, by default the one that the name implies, over a file of another kind."""
    wanted = _implied_by(path) if kind is None else KINDS[kind]
    if wanted is None or not path.is_file():
        return
    with path.open("rb") as file:
        head = file.read(_HEAD)
    if not head:
        return
    found = next((each for each in KINDS.values() if _fits(each, head, path)), None)
    if found is None:
        # The file is damaged or its format has no signature, so its own name decides. A link's name says nothing.
        target = path.resolve()
        is_named_so = target.name.lower().endswith(wanted.endings)
        if is_named_so and (wanted is not KINDS["csv"] or _is_table_of_points(target)):
            return
        raise ValueError(f"{path} exists and is not {wanted.description}; write to another name, or delete it")
    if found is not wanted:
        raise ValueError(
            f"{path} is {found.description}, not {wanted.description}; write to another name, or delete it"
        )


def _implied_by(path: Path) -> Kind | None:
    return next((kind for kind in KINDS.values() if path.name.lower().endswith(kind.endings)), None)


def _fits(kind: Kind, head: bytes, path: Path) -> bool:
    if kind.signature is None or not re.match(kind.signature, head, re.DOTALL):
        return False
    return kind.confirm is None or kind.confirm(path)
