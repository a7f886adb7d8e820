"""Point cloud, event and hierarchy files. Needs no torch."""

from . import _former_modules  # noqa: F401
from ._files import FileFormatError, atomic_write
from .events.detection import DetectionBatch, DetectionDataset, DetectionSample, collate_detections
from .events.formats import read_boxes, read_events, write_events
from .events.window import Events
from .hdf5.store import load, save
from .hierarchies.hierarchy import Hierarchy, Level, Ragged
from .hierarchies.nag_read import read_nag
from .hierarchies.nag_write import write_nag
from .points.cloud import PointCloud
from .points.crs import Units
from .points.formats import READABLE_SUFFIXES, WRITABLE_SUFFIXES, read_chunks, read_points, write_chunks, write_points
from .points.labels import read_labels, write_labels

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
    "Units",
    "atomic_write",
    "collate_detections",
    "load",
    "read_boxes",
    "read_chunks",
    "read_events",
    "read_labels",
    "read_nag",
    "read_points",
    "save",
    "write_chunks",
    "write_events",
    "write_labels",
    "write_nag",
    "write_points",
]
