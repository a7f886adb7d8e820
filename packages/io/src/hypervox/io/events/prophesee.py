"""The text header that Prophesee's DAT and RAW recordings share."""

import re
from typing import BinaryIO

from .._text import decode

_VGA = (640, 480)
_HD = (1280, 720)
# Older recordings name only their camera, by the numbers of the maker's software, or its sensor.
_SYSTEMS = {
    str(number): (encoding, size)
    for encoding, size, numbers in (
        ("EVT2", _VGA, (21, 23, 25, 28, 29, 33, 34, 35, 41, 151, 153, 161, 162)),
        ("EVT2", _HD, (26, 31, 39)),
        ("EVT3", _VGA, (40,)),
        ("EVT3", _HD, (30, 46, 48, 49, 50)),
    )
    for number in numbers
}
_SENSORS = {"gen3": _VGA, "gen31": _VGA, "gen4": _HD, "gen41": _HD, "imx636": _HD}


def read_header(file: BinaryIO) -> dict[str, str]:
    """The `% key value` lines. Event data can start with a percent sign too, so a line must look like text."""
    header: dict[str, str] = {}
    while "end" not in header:
        position = file.tell()
        line = file.readline(4096)
        if not re.fullmatch(rb"%( [^\x00-\x08\x0e-\x1f]*|\r?)\n", line):
            if re.fullmatch(rb"%( [ -~]*)?\r?", line):
                raise ValueError("truncated: the file ends inside its header")
            file.seek(position)
            break
        key, _, value = decode(line[1:]).strip().partition(" ")
        header[key.lower()] = value.strip()
    return header


def _system(header: dict[str, str]) -> tuple[str, tuple[int, int]] | None:
    """Other makers number their cameras in their own way."""
    makers = {value.lower() for key, value in header.items() if key.endswith("integrator_name")}
    return _SYSTEMS.get(header.get("system_id", "")) if makers <= {"prophesee"} else None


def encoding(header: dict[str, str]) -> str:
    if "format" in header:
        return header["format"].split(";")[0].upper().removesuffix(".0")
    if "evt" in header:
        return "EVT" + header["evt"].removesuffix(".0")
    if system := _system(header):
        return system[0]
    if not header:
        raise ValueError("not a Prophesee recording: it does not start with header lines such as '% evt 3.0'")
    raise ValueError("the header does not name the encoding, as '% evt 2.0' or '% format EVT3' would")


def sensor_size(header: dict[str, str]) -> tuple[int, int] | None:
    options = dict(re.findall(r"(\w+)=(\d+)", header.get("format", "")))
    sizes = {(int(part["width"]), int(part["height"])) for part in (header, options) if {"width", "height"} <= {*part}}
    if geometry := re.fullmatch(r"(\d+)x(\d+)", header.get("geometry", "")):
        sizes.add((int(geometry[1]), int(geometry[2])))
    if len(sizes) > 1:
        raise ValueError(f"the header gives the sensor the sizes {sorted(sizes)}; choose one with sensor_size=")
    if sizes:
        return sizes.pop()
    if system := _system(header):
        return system[1]
    sensor = re.match(r"hal_plugin_([a-z]+\d+)_", header.get("plugin_name", ""))
    return _SENSORS.get(sensor[1]) if sensor else None
