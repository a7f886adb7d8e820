"""The records that make a LAZ file a COPC one. Its octree is a single node, which keeps the points in their order."""

import struct

import laspy
import numpy as np

_LARGEST_NODE = 2**31 - 1


def check_header(header: laspy.LasHeader) -> None:
    if str(header.version) != "1.4" or header.point_format.id not in (6, 7, 8) or header.extra_header_bytes:
        raise ValueError(
            f"COPC needs a plain LAS 1.4 header with point format 6 to 8, not LAS {header.version} with format "
            f"{header.point_format.id}; choose a name that ends in .laz alone"
        )


def hierarchy_record(header: laspy.LasHeader, start: int, end: int) -> laspy.VLR:
    """The index of the one chunk, which lies between these bytes."""
    if max(header.point_count, end - start) > _LARGEST_NODE:
        raise ValueError("COPC is written with under 2 GiB of points; choose a name that ends in .laz alone")
    place = (start, end - start) if header.point_count else (0, 0)
    return laspy.VLR("copc", 1000, "EPT hierarchy", struct.pack("<4iQii", 0, 0, 0, 0, *place, header.point_count))


def info_record(header: laspy.LasHeader) -> laspy.VLR:
    """For a header whose first extended record is the hierarchy."""
    low, high = (header.mins, header.maxs) if header.point_count else np.zeros((2, 3))
    times = (header.min_gps_time, header.max_gps_time) if header.point_count else (0, 0)
    half = (high - low).max() / 2 + np.abs(header.scales).max()
    spacing = 2 * half / max(header.point_count, 1) ** 0.5
    body = struct.pack("<5d2Q2d88x", *(low + high) / 2, half, spacing, header.start_of_first_evlr + 60, 32, *times)
    return laspy.VLR("copc", 1, "COPC info", body)
