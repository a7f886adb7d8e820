"""Point cloud, event and hierarchy files. Needs no torch."""

from ._files import FileFormatError, atomic_write
from .events.detection import DetectionBatch, DetectionDataset, DetectionSample, collate_detections
from .events.formats import read_boxes, read_events, write_events
from .events.window import Events
from .hdf5.store import load, save
from .hierarchies.collation import collate_hierarchies
from .hierarchies.hierarchy import Hierarchy
from .hierarchies.level import Level, Ragged
from .hierarchies.nag_read import read_nag
from .hierarchies.nag_write import write_nag
from .points.cloud import PointCloud
from .points.crs import Units
from .points.formats import READABLE_SUFFIXES, WRITABLE_SUFFIXES, read_chunks, read_points, write_chunks, write_points
from .points.labels import read_labels, write_labels
from .points.sweeps import join_sweeps, read_poses, read_sweeps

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
    "collate_hierarchies",
    "join_sweeps",
    "load",
    "read_boxes",
    "read_chunks",
    "read_events",
    "read_labels",
    "read_nag",
    "read_points",
    "read_poses",
    "read_sweeps",
    "save",
    "write_chunks",
    "write_events",
    "write_labels",
    "write_nag",
    "write_points",
]
