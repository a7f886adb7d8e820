"""Point cloud, event and hierarchy files. Needs no torch."""

from ._cloud import PointCloud
from ._detection import DetectionBatch, DetectionDataset, DetectionSample, collate_detections
from ._event_files import read_boxes, read_events, write_events
from ._events import Events
from ._files import FileFormatError, atomic_write
from ._hierarchy import Hierarchy, Level, Ragged
from ._nag import read_nag, write_nag
from ._points import READABLE_SUFFIXES, WRITABLE_SUFFIXES, read_chunks, read_points, write_chunks, write_points
from ._store import load, save

__all__ = [
    "READABLE_SUFFIXES",
    "WRITABLE_SUFFIXES",
    "DetectionBatch",
    "DetectionDataset",
    "DetectionSample",
    "Events",
    "FileFormatError",
    "Hierarchy",
    "Level",
    "PointCloud",
    "Ragged",
    "atomic_write",
    "collate_detections",
    "load",
    "read_boxes",
    "read_chunks",
    "read_events",
    "read_nag",
    "read_points",
    "save",
    "write_chunks",
    "write_events",
    "write_nag",
    "write_points",
]
