"""Point cloud, event and hierarchy files. Needs no torch."""

from ._cloud import PointCloud
from ._files import FileFormatError, atomic_write
from ._points import READABLE_SUFFIXES, WRITABLE_SUFFIXES, read_chunks, read_points, write_chunks, write_points

__all__ = [
    "READABLE_SUFFIXES",
    "WRITABLE_SUFFIXES",
    "FileFormatError",
    "PointCloud",
    "atomic_write",
    "read_chunks",
    "read_points",
    "write_chunks",
    "write_points",
]
