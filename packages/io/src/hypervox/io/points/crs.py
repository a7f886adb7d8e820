"""The coordinate reference system of a LAS header, and its units.

pyproj is imported only where it is needed, since that takes longer than reading a small file.
"""

import math
from typing import Any, NamedTuple

import numpy as np

_WKT, _GEO_KEYS, _GEO_DOUBLES = 2112, 34735, 34736
# GeoTIFF's keys
_MODEL, _GEODETIC, _PROJECTED, _PROJECTION, _METHOD = 1024, 2048, 3072, 3074, 3075
_LINEAR_UNIT, _LINEAR_UNIT_SIZE, _VERTICAL, _VERTICAL_UNIT = 3076, 3077, 4096, 4099
_EPSG_CODES = range(1024, 32767)


class Units(NamedTuple):
    """The length of a file's units.

    Attributes:
        horizontal: Metres in a unit of x and y, or None if those are angles.
        vertical: Metres in a unit of z. It is the horizontal unit unless the CRS says otherwise.
    """

    horizontal: float | None
    vertical: float | None


def header_crs(header: Any) -> str | None:
    bodies = {
        record.record_id: record.record_data_bytes()
        for record in reversed([*header.vlrs, *(header.evlrs or [])])
        if record.user_id == "LASF_Projection"
    }
    wkt = bodies.get(_WKT, b"").split(b"\0")[0].decode(errors="replace")
    wkt = wkt if "[" in wkt else ""  # some writers store a pair of quotes for none
    # The header's bit says which of the two holds, and the newer point formats allow only WKT.
    if wkt and (header.global_encoding.wkt or header.point_format.id >= 6):
        return wkt
    return _geotiff_crs(_geo_keys(bodies.get(_GEO_KEYS, b""), bodies.get(_GEO_DOUBLES, b""))) or wkt or None


def crs_units(crs: str) -> Units:
    system = _parsed(crs)
    if system is None or not system.axis_info:
        raise ValueError(f"the CRS cannot be understood, so its units are unknown: {crs[:80]!r}")
    sizes = {axis.direction in ("up", "down"): axis.unit_conversion_factor for axis in system.axis_info}
    horizontal = None if system.is_geographic else sizes.get(False, sizes.get(True))
    return Units(horizontal, sizes.get(True, horizontal))


def _geo_keys(directory: bytes, doubles: bytes) -> dict[int, Any]:
    numbers = np.frombuffer(doubles, "<f8", len(doubles) // 8).tolist()
    keys = {}
    for key, place, _, value in np.frombuffer(directory, "<u2", len(directory) // 8 * 4).reshape(-1, 4)[1:].tolist():
        if place == 0:
            keys[key] = value
        elif place == _GEO_DOUBLES and value < len(numbers):
            keys[key] = numbers[value]
    return keys


def _geotiff_crs(keys: dict[int, Any]) -> str | None:
    """An EPSG code where that tells the truth about the units, and otherwise WKT that does."""
    is_projected = keys.get(_MODEL) == 1 or any(keys.get(key) for key in (_PROJECTED, _PROJECTION, _METHOD))
    code = keys.get(_PROJECTED if is_projected else _GEODETIC, 0)
    crs = f"EPSG:{code}" if code in _EPSG_CODES else None
    if not keys.keys() & {_LINEAR_UNIT, _VERTICAL, _VERTICAL_UNIT}:
        return crs
    system = _parsed(crs) if crs else None
    across = _unit(keys.get(_LINEAR_UNIT), keys.get(_LINEAR_UNIT_SIZE))
    if across and system is None:
        # A projection given by parameters stays in the header's records. Only its unit is told here.
        crs = f'LOCAL_CS["user-defined",LOCAL_DATUM["unknown",32767],UNIT["{across[0]}",{across[1]!r}]]'
        system = _parsed(crs)
    elif across and system is not None and system.is_projected and not _is_in(system, across):
        system = _with_unit(system, across)
        crs = system.to_wkt()
    if system is None or len(system.axis_info) != 2:
        return crs
    heights = _parsed(f"EPSG:{keys[_VERTICAL]}") if keys.get(_VERTICAL, 0) in _EPSG_CODES else None
    heights = heights if heights is not None and heights.is_vertical and len(heights.axis_info) == 1 else None
    # Files often name a datum in metres, and give their own unit beside it.
    up = _unit(keys.get(_VERTICAL_UNIT), None)
    if up is None and heights is not None:
        up = heights.axis_info[0].unit_name, heights.axis_info[0].unit_conversion_factor
    if up is None or _is_in(system, up):
        return crs
    heights = heights or _parsed('VERT_CS["unknown",VERT_DATUM["unknown",2005],UNIT["metre",1],AXIS["Up",UP]]')
    heights = heights if _is_in(heights, up) else _with_unit(heights, up)
    return f'COMPOUNDCRS["{system.name} + {heights.name}",{system.to_wkt()},{heights.to_wkt()}]'


def _parsed(crs: str) -> Any:
    import pyproj

    try:
        return pyproj.CRS(crs)
    except pyproj.exceptions.CRSError:
        return None


def _unit(code: int | None, size: float | None) -> tuple[str, float] | None:
    """The name and the metres of an EPSG unit of length, or of one that the file defines."""
    import pyproj.database

    for unit in pyproj.database.get_units_map("EPSG", "linear").values():
        if unit.code == str(code):
            return unit.name, unit.conv_factor
    return ("user-defined", size) if size and 0 < size < math.inf else None


def _is_in(system: Any, unit: tuple[str, float]) -> bool:
    return math.isclose(system.axis_info[0].unit_conversion_factor, unit[1], rel_tol=1e-9)


def _with_unit(system: Any, unit: tuple[str, float]) -> Any:
    description = system.to_json_dict()
    description.pop("id", None)
    description["name"] += f" ({unit[0]})"
    for axis in description["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit[0], "conversion_factor": unit[1]}
    return system.from_json_dict(description)
