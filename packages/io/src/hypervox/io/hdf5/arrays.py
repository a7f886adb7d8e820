"""Arrays in HDF5: narrowed on the way in, checked and widened on the way out."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import h5py
import numpy as np

from .._arrays import Array, to_numpy
from .._files import FileFormatError, PathLike, atomic_write, reading
from .._signals import held_signals
from .shelter import Shelter

VERSION = 1
_INTEGERS = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8")
_BEST_RATIO = 1100  # deflate's is 1032
_TYPE = "hypervox_dtype"
_SHELTER: ContextVar[Shelter] = ContextVar("shelter")


@contextmanager
def new_file(path: PathLike, **options: Any) -> Iterator[h5py.File]:
    """An HDF5 file that replaces `path` atomically.

    HDF5 must never see a write fail: h5py swallows the error and later crashes, whether it has a file object or a
    path. So failures and interrupts are held back, and `write_array` raises them between two arrays.
    """
    # These writers take any name, so only the file that is there can show a slip.
    old = Path(path).resolve()
    if old.is_file() and old.stat().st_size and old.suffix.lower() not in (".h5", ".hdf5") and not h5py.is_hdf5(old):
        raise ValueError(f"{path} exists and is not an HDF5 file; write to another name, or delete it")
    with atomic_write(path) as draft, held_signals() as deliver_signals:
        shelter = Shelter(draft, deliver_signals)
        token = _SHELTER.set(shelter)
        try:
            with h5py.File(shelter, "w", **options) as file:
                yield file
        finally:
            _SHELTER.reset(token)
        shelter.check()


@contextmanager
def create(path: PathLike, kind: str) -> Iterator[h5py.File]:
    # This version of HDF5 has checksums on its own structures.
    with new_file(path, libver=("v110", "v110"), track_order=True) as file:
        file.attrs["hypervox_version"] = VERSION
        write_note(file, "hypervox_kind", kind)
        yield file


@contextmanager
def open_file(path: PathLike) -> Iterator[h5py.File]:
    open(path, "rb").close()  # for Python's usual errors
    with reading(path, "HDF5"), _open_beside_others(path) as file:
        yield file


def _open_beside_others(path: PathLike) -> h5py.File:
    """Without a lock, which many network drives lack. But HDF5 makes all openings in one process lock alike."""
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        if "lock" not in str(error):
            raise
        return h5py.File(path, "r")


def write_note(item: h5py.HLObject, name: str, text: str) -> None:
    # Of fixed length: HDF5 keeps other strings in a heap with no checksum, and can hang if that is damaged.
    item.attrs[name] = np.bytes_(text)


def read_note(item: h5py.HLObject, name: str) -> str:
    return item.attrs.get(name, b"").decode()


def stored_kind(file: h5py.File) -> str:
    if "hypervox_kind" not in file.attrs:
        is_nag = any(name.startswith(("level_", "partition_")) for name in file)
        raise FileFormatError(f"{file.filename}: not a file that hypervox saved{'; use read_nag' * is_nag}")
    check_version(file, file.attrs["hypervox_version"])
    return read_note(file, "hypervox_kind")


def check_version(file: h5py.File, version: int, latest: int = VERSION) -> None:
    if version not in range(1, latest + 1):
        raise FileFormatError(f"{file.filename}: has format version {version}, but this hypervox reads up to {latest}")


def child(group: h5py.Group, name: str) -> h5py.Group | h5py.Dataset:
    """`group[name]`, provided that it lies in this file."""
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"{group.name.rstrip('/')}/{name} is missing, or is only a link")
    return group[name]


def write_array(
    group: h5py.Group, name: str, values: Array, integers: tuple[str, ...] = _INTEGERS, check: bool = True
) -> h5py.Dataset:
    """Store integers in the first of the types `integers` that holds them, and note their own."""
    _SHELTER.get().check()
    values = to_numpy(values)
    own = values.dtype.newbyteorder("=").name
    if values.dtype.kind in "iu":
        low, high = int(values.min(initial=0)), int(values.max(initial=0))
        fitting = (code for code in integers if np.iinfo(code).min <= low and high <= np.iinfo(code).max)
        values = values.astype(next(fitting, values.dtype), copy=False)
    elif values.dtype.kind == "U":
        values = np.char.encode(values, "utf-8") if values.size else np.empty(values.shape, "S1")
        own = "str"
    elif values.dtype.kind not in "bfcS":
        raise TypeError(f"cannot store {name!r}, which has type {values.dtype}")
    dataset = group.create_dataset(name, data=values, fletcher32=check and values.ndim > 0 and values.size > 0)
    if own != values.dtype.name:
        write_note(dataset, _TYPE, own)
    return dataset


def read_array(group: h5py.Group, name: str, rows: Any = (), widen: bool = False) -> np.ndarray:
    """With `widen`, integers whose own type is not noted become int64."""
    dataset = child(group, name)
    if not isinstance(dataset, h5py.Dataset) or dataset.external or dataset.is_virtual:
        raise ValueError(f"{dataset.name} is not an array held in this file")
    stored = min(dataset.id.get_storage_size(), dataset.file.id.get_filesize())
    if dataset.nbytes > stored * (_BEST_RATIO if dataset.compression else 1):
        raise ValueError(f"{dataset.name} promises {dataset.nbytes} bytes, but holds {stored}")
    values = np.asarray(dataset[rows])
    own = read_note(dataset, _TYPE)
    if own == "str":
        return np.char.decode(values, "utf-8") if values.size else values.astype(str)
    if values.dtype.kind in "iu" and (own or widen):
        if np.dtype(own or "int64").kind not in "iu":
            raise ValueError(f"{dataset.name} holds integers, not {own}")
        return values.astype(own or "int64", copy=False)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def note_type(dataset: h5py.Dataset, dtype: np.dtype) -> None:
    write_note(dataset, _TYPE, dtype.name)


def link_name(key: str) -> str:
    """A key as one HDF5 name, in which a slash or a lone dot would mean a path."""
    return quote(key, safe=" []").replace(".", "%2E")


def write_arrays(parent: h5py.Group, name: str, arrays: Mapping[str, Array]) -> h5py.Group:
    group = parent.create_group(name, track_order=True)
    for key, values in arrays.items():
        write_array(group, link_name(key), values)
    return group


class KeyFilter:
    """The keys that a caller asked for, and those that the file turned out to have."""

    def __init__(self, keys: Iterable[str] | None) -> None:
        self.wanted = None if keys is None else {keys} if isinstance(keys, str) else set(keys)
        self.seen: set[str] = set()

    def __call__(self, key: str) -> bool:
        self.seen.add(key)
        return self.wanted is None or key in self.wanted

    def read(self, group: h5py.Group) -> dict[str, np.ndarray]:
        return {unquote(name): read_array(group, name) for name in group if self(unquote(name))}

    def check(self, path: PathLike) -> None:
        if missing := (self.wanted or set()) - self.seen:
            raise ValueError(f"{path} has no {sorted(missing)} among the keys {sorted(self.seen)}")


def choose_levels(path: PathLike, stored: range, levels: Any) -> range:
    if levels is None:
        return stored
    wanted = sorted(set(np.atleast_1d(levels).tolist()))
    if not wanted or not all(level in stored for level in wanted) or wanted[-1] - wanted[0] + 1 != len(wanted):
        raise ValueError(f"levels must be consecutive, and {path} has {list(stored)}; got {wanted}")
    return range(wanted[0], wanted[-1] + 1)
