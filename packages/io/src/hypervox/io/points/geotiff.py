"""The coordinate reference system that a LAS file's GeoTIFF keys describe.

pyproj is imported only where it is needed, since that takes longer than reading a small file.
"""

import math
import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._text import decode

if TYPE_CHECKING:
    from pyproj import CRS

Keys = dict[int, float]

DIRECTORY_RECORD = 34735
DOUBLES_RECORD = 34736
TEXT_RECORD = 34737

# The keys, with their names in GeoTIFF 1.1.
_MODEL = 1024  # GTModelTypeGeoKey
_GEODETIC = 2048  # GeodeticCRSGeoKey
_GEODETIC_UNIT = 2052  # GeogLinearUnitsGeoKey
_GEODETIC_UNIT_SIZE = 2053  # GeogLinearUnitSizeGeoKey
_ANGULAR_UNIT = 2054  # GeogAngularUnitsGeoKey
_PROJECTED = 3072  # ProjectedCRSGeoKey
_PROJECTION = 3074  # ProjectionGeoKey
_METHOD = 3075  # ProjMethodGeoKey
_LINEAR_UNIT = 3076  # ProjLinearUnitsGeoKey
_LINEAR_UNIT_SIZE = 3077  # ProjLinearUnitSizeGeoKey
_VERTICAL = 4096  # VerticalGeoKey
_VERTICAL_UNIT = 4099  # VerticalUnitsGeoKey

# Values of the keys.
_PROJECTED_MODEL = 1
_GEOGRAPHIC_MODEL = 2
_GEOCENTRIC_MODEL = 3
_EPSG_CODES = range(1024, 32767)
_EPSG_ANGLES = range(9101, 9123)
# Projections of the whole world, whose scale is far from 1 in most places: PROJ's names for GeoTIFF's methods, and
# for the EPSG conversions that need no parameters.
_WORLD_METHODS: dict[float, str] = {7: "merc", 17: "eqc", 20: "mill", 23: "robin", 24: "sinu", 25: "vandg", 28: "cea"}
_WORLD_CONVERSIONS: dict[float, str] = {3856: "webmerc", 19847: "webmerc", 19883: "merc", 4085: "eqc", 19846: "eqc"}
_PARAMETERS = {3078: "lat_ts", 3080: "lon_0", 3088: "lon_0", 3089: "lat_0", 3092: "k_0"}
_FALSE_ORIGIN = {3082: "x_0", 3083: "y_0"}
_UNKNOWN_DATUM = 'DATUM["unknown",SPHEROID["unknown",6378137,298.257223563]],PRIMEM["Greenwich",0]'
_UNKNOWN_HEIGHTS = 'VERT_CS["unknown",VERT_DATUM["unknown",2005],UNIT["metre",1],AXIS["Up",UP]]'


class _Unit(NamedTuple):
    name: str
    metres: float


_METRE = _Unit("metre", 1.0)


def parsed(crs: str | None) -> "CRS | None":
    if crs is None:
        return None
    import pyproj

    try:
        return pyproj.CRS(crs)
    except pyproj.exceptions.CRSError:
        return None


def geotiff_crs(records: dict[int, bytes], may_be_angles: bool) -> str | None:
    """An EPSG code where that tells the truth about the axes and their units, and otherwise WKT that does.

    Args:
        records: The bodies of the header's projection records, by number.
        may_be_angles: Whether x and y are small enough to be angles. Some writers call every model geographic.
    """
    keys = _keys(records.get(DIRECTORY_RECORD, b""), records.get(DOUBLES_RECORD, b""))
    model = _model(keys, may_be_angles)
    code = _epsg(keys, _PROJECTED if model == _PROJECTED_MODEL else _GEODETIC)
    if model == _GEOCENTRIC_MODEL:
        return _geocentric(code, keys)
    if model == _GEOGRAPHIC_MODEL:
        crs: str | None = _geographic(code)
    else:
        # A geodetic code may be only the base of a projection that is spelt out in a citation.
        crs = _planar(_epsg(keys, _PROJECTED) or _esri_wkt(records.get(TEXT_RECORD, b"")) or code, keys)
    return _with_heights(crs, keys)


def _keys(directory: bytes, doubles: bytes) -> Keys:
    numbers = np.frombuffer(doubles, "<f8", len(doubles) // 8).tolist()
    keys = {}
    for key, place, _, value in np.frombuffer(directory, "<u2", len(directory) // 8 * 4).reshape(-1, 4)[1:].tolist():
        if place == 0:
            keys[key] = value
        elif place == DOUBLES_RECORD and value < len(numbers):
            keys[key] = numbers[value]
    return keys


def _model(keys: Keys, may_be_angles: bool) -> float | None:
    """What x and y are. The key for that overrules all others, which tell only where it is missing."""
    stated = keys.get(_MODEL)
    if may_be_angles and (stated == _GEOGRAPHIC_MODEL or keys.get(_LINEAR_UNIT) in _EPSG_ANGLES):
        return _GEOGRAPHIC_MODEL
    if stated in (_PROJECTED_MODEL, _GEOCENTRIC_MODEL):
        return stated
    if any(keys.get(key) for key in (_PROJECTED, _PROJECTION, _METHOD)):
        return _PROJECTED_MODEL
    return _GEOGRAPHIC_MODEL if may_be_angles and _ANGULAR_UNIT in keys and _LINEAR_UNIT not in keys else None


def _epsg(keys: Keys, key: int) -> str | None:
    return f"EPSG:{keys[key]:.0f}" if keys.get(key) in _EPSG_CODES else None


def _esri_wkt(text: bytes) -> str | None:
    """ArcGIS and GDAL put a CRS that the keys cannot express, as Web Mercator was, into a citation."""
    found = re.search(r"ESRI PE String = ([^|\0]+)", decode(text))
    return found[1] if found and parsed(found[1]) else None


def _geographic(code: str | None) -> str:
    system = parsed(code)
    if code and system and system.is_geographic:
        return code
    return f'GEOGCS["user-defined",{_UNKNOWN_DATUM},UNIT["degree",{math.radians(1)!r}]]'


def _geocentric(code: str | None, keys: Keys) -> str:
    system = parsed(code)
    if code and system and system.is_geocentric:
        return code
    unit = _unit(keys.get(_GEODETIC_UNIT), keys.get(_GEODETIC_UNIT_SIZE)) or _METRE
    return f'GEOCCS["user-defined",{_UNKNOWN_DATUM},UNIT["{unit.name}",{unit.metres!r}]]'


def _planar(crs: str | None, keys: Keys) -> str | None:
    unit = _unit(keys.get(_LINEAR_UNIT), keys.get(_LINEAR_UNIT_SIZE))
    if crs is None and (world := _world_projection(keys, unit or _METRE)):
        return world.to_wkt()
    if unit is None:
        return crs
    system = parsed(crs)
    if system is None:
        # Any other projection given by parameters stays in the header's records. Only its unit is told here.
        return f'LOCAL_CS["user-defined",LOCAL_DATUM["unknown",32767],UNIT["{unit.name}",{unit.metres!r}]]'
    return _with_unit(system, unit).to_wkt() if system.is_projected and not _is_in(system, unit) else crs


def _world_projection(keys: Keys, unit: _Unit) -> "CRS | None":
    method = _WORLD_METHODS.get(keys.get(_METHOD, 0)) or _WORLD_CONVERSIONS.get(keys.get(_PROJECTION, 0))
    if method is None:
        return None
    parameters = {name: keys[key] for key, name in _PARAMETERS.items() if key in keys}
    parameters |= {name: keys[key] * unit.metres for key, name in _FALSE_ORIGIN.items() if key in keys}
    listed = " ".join(f"+{name}={value!r}" for name, value in parameters.items())
    return parsed(f"+proj={method} {listed} +ellps=WGS84 +to_meter={unit.metres!r}")


def _with_heights(crs: str | None, keys: Keys) -> str | None:
    """The CRS with its vertical one, where that has another unit or points down."""
    heights = parsed(_epsg(keys, _VERTICAL))
    # Files often name a datum in metres, and give their own unit beside it.
    unit = _unit(keys.get(_VERTICAL_UNIT), None)
    # The key may also name a geographic 3D CRS, for heights above its ellipsoid.
    if unit is None and heights and heights.axis_info and heights.axis_info[-1].direction in ("up", "down"):
        unit = _Unit(heights.axis_info[-1].unit_name, heights.axis_info[-1].unit_conversion_factor)
    if unit is None:
        return crs
    if not (heights and heights.is_vertical and len(heights.axis_info) == 1):
        import pyproj

        heights = pyproj.CRS(_UNKNOWN_HEIGHTS)
    heights = heights if _is_in(heights, unit) else _with_unit(heights, unit)
    is_depth = heights.axis_info[0].direction == "down"
    system = parsed(crs)
    if system is None:
        return heights.to_wkt() if is_depth else crs
    if len(system.axis_info) != 2 or (_is_in(system, unit) and not is_depth):
        return crs
    return f'COMPOUNDCRS["{system.name} + {heights.name}",{system.to_wkt()},{heights.to_wkt()}]'


def _unit(code: float | None, size: float | None) -> _Unit | None:
    """An EPSG unit of length, or one that the file defines."""
    if code is not None:
        import pyproj.database

        for unit in pyproj.database.get_units_map("EPSG", "linear").values():
            if unit.code == str(code):
                return _Unit(unit.name, unit.conv_factor)
    return _Unit("user-defined", size) if size and 0 < size < math.inf else None


def _is_in(system: "CRS", unit: _Unit) -> bool:
    return math.isclose(system.axis_info[0].unit_conversion_factor, unit.metres, rel_tol=1e-9)


def _with_unit(system: "CRS", unit: _Unit) -> "CRS":
    description = system.to_json_dict()
    description.pop("id", None)
    description["name"] += f" ({unit.name})"
    for axis in description["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit.name, "conversion_factor": unit.metres}
    return system.from_json_dict(description)
