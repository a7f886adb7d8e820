"""What `convert`, `voxelize` and `partition` share: one file in, and one out."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hypervox import io, segment

from ._options import destination_of

HDF5_SUFFIXES = (".h5", ".hdf5")
LABEL_FIELDS = ("classification", "label")


def scan_and_output(options: argparse.Namespace, hdf5_kind: str | None = None) -> tuple[segment.Scan, Path]:
    output = destination_of(options)
    options.file.open("rb").close()
    kind = hdf5_kind if output.suffix.lower() in HDF5_SUFFIXES else None
    endings = (*io.WRITABLE_SUFFIXES, *HDF5_SUFFIXES)
    segment.check_outputs([output], [options.file], endings, kind=kind, overwrite=options.overwrite)
    return segment.Scan(options.file, columns=options.columns, skip_nan=options.skip_nan), output


def write_whole(path: Path, cloud: io.PointCloud, encoding: str | None = None) -> None:
    if path.suffix.lower() not in HDF5_SUFFIXES:
        io.write_points(path, cloud, encoding=encoding)
    elif encoding is None:
        io.save(path, cloud)
    else:
        raise ValueError("HDF5 has no choice of encoding")


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Say which file a `ValueError` is about, unless it does."""
    try:
        yield
    except ValueError as error:
        if isinstance(error, io.FileFormatError) or str(error).startswith(f"{path}: "):
            raise
        raise ValueError(f"{path}: {error}") from error
