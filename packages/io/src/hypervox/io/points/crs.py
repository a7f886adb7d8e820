"""The coordinate reference system of a LAS header, its units, and what they measure on the ground."""

import functools
import math
from typing import TYPE_CHECKING, NamedTuple

import laspy
import numpy as np

from .._text import decode
from .geotiff import geotiff_crs, parsed

if TYPE_CHECKING:
    from pyproj import CRS, Geod, Transformer

_WKT_RECORD = 2112
_LARGEST_ANGLE = 400  # a full turn in grads
_VERTICAL = ("up", "down")
# In degrees. Surveys often run a little past the area for which their projection was made.
_AREA_MARGIN = 3
# The sine of the angle by which the axes may be out of square on the ground.
_MAX_SHEAR = 0.1


class Units(NamedTuple):
    """The length of a file's units.

    Attributes:
        horizontal: Metres in a unit of x and y, or None if those are angles.
        vertical: Metres in a unit of z. It is the horizontal unit unless the CRS says otherwise.
    """

    horizontal: float | None
    vertical: float | None


def header_crs(header: laspy.LasHeader) -> str | None:
    bodies = {
        record.record_id: record.record_data_bytes()
        for record in reversed([*header.vlrs, *(header.evlrs or [])])
        if record.user_id == "LASF_Projection"
    }
    wkt = decode(bodies.get(_WKT_RECORD, b"").split(b"\0")[0])
    wkt = wkt if "[" in wkt else ""  # some writers store a pair of quotes for none
    # The header's bit says which of the two holds, and the newer point formats allow only WKT.
    if wkt and (header.global_encoding.wkt or header.point_format.id >= 6):
        return wkt
    may_be_angles = not np.abs([header.mins[:2], header.maxs[:2]]).max() > _LARGEST_ANGLE
    return geotiff_crs(bodies, may_be_angles) or wkt or None


def crs_units(crs: str) -> Units:
    return _units(_understood(crs))


def ground_units(crs: str, xyz: np.ndarray) -> tuple[float, float, float]:
    """Metres on the ground in a unit of x, y and z, amid these points. z's is negative for a depth."""
    system = _understood(crs)
    horizontal, vertical = _units(system)
    directions = [axis.direction for axis in system.axis_info]
    fault = None
    if horizontal is None or vertical is None:
        fault = "has coordinates in degrees, which are no lengths"
    elif system.is_geocentric or any(direction in _VERTICAL for direction in directions[:-1]):
        fault = "is geocentric, so its z does not point up" if system.is_geocentric else "has a z that is not vertical"
    else:
        east, north, shear = _ground_steps(crs, xyz) or (horizontal, horizontal, 0.0)
        if shear <= _MAX_SHEAR:
            return east, north, -vertical if directions[-1] == "down" else vertical
        fault = "has x and y that are not at right angles on the ground here"
    raise ValueError(f"its CRS, {system.name}, {fault}; project the points first, to UTM for one")


def _understood(crs: str) -> "CRS":
    system = parsed(crs)
    if system is None or not system.axis_info:
        raise ValueError(f"the CRS cannot be understood, so its units are unknown: {crs[:80]!r}")
    return system


def _units(system: "CRS") -> Units:
    sizes = {axis.direction in _VERTICAL: axis.unit_conversion_factor for axis in system.axis_info}
    is_angular = system.is_geographic or system.axis_info[0].unit_name.lower() == "degree"
    horizontal = None if is_angular else sizes.get(False, sizes.get(True))
    return Units(horizontal, sizes.get(True, horizontal))


class _Projection(NamedTuple):
    """A projection's inverse, and the least and greatest latitude at which it is used."""

    to_angles: "Transformer"
    ellipsoid: "Geod"
    south: float
    north: float


def _ground_steps(crs: str, xyz: np.ndarray) -> tuple[float, float, float] | None:
    """The lengths on the ellipsoid of a unit step in x and of one in y, and their shear; None if they are unknown."""
    sample = xyz[:: len(xyz) // 1000 + 1, :2]
    sample = sample[np.isfinite(sample).all(1)]
    projection = _projection(crs)
    if projection is None or not len(sample):
        return None
    x, y = np.median(sample, axis=0)
    longitudes, latitudes = projection.to_angles.transform([x, x + 1, x], [y, y, y + 1])
    # Points that were moved to the origin seem to lie far from where the projection is used.
    if not np.isfinite([longitudes, latitudes]).all() or not projection.south <= latitudes[0] <= projection.north:
        return None
    start = [longitudes[0]] * 2, [latitudes[0]] * 2
    headings, _, lengths = projection.ellipsoid.inv(*start, longitudes[1:], latitudes[1:])
    if not min(lengths) > 0:
        return None
    return lengths[0], lengths[1], abs(math.cos(math.radians(headings[0] - headings[1])))


@functools.lru_cache(maxsize=16)  # PROJ takes as long over this as a small tile takes to read
def _projection(crs: str) -> _Projection | None:
    import pyproj

    system = _understood(crs)
    if not system.is_projected:
        return None
    while system.is_compound or system.is_bound:
        system = system.sub_crs_list[0] if system.is_compound else system.source_crs  # type: ignore[assignment]
    try:
        # Degrees from the datum's own meridian, since some datums count in grads.
        to_angles = pyproj.Transformer.from_crs(system, pyproj.crs.GeographicCRS(datum=system.datum), always_xy=True)
    except pyproj.exceptions.ProjError:  # PROJ lacks the method, or its inverse
        return None
    ellipsoid = system.get_geod()
    if ellipsoid is None:
        return None
    area = system.area_of_use
    if area is None and (authority := system.to_authority()):  # the older WKT has no word for the area
        area = system.from_authority(*authority).area_of_use
    if area is None:
        return _Projection(to_angles, ellipsoid, -90, 90)
    return _Projection(to_angles, ellipsoid, area.south - _AREA_MARGIN, area.north + _AREA_MARGIN)
