"""Class maps: those of well-known data sets, and the user's own in YAML or JSON."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from hypervox import io

# The classes that each benchmark scores. The first code is the one that its tools expect back.
_BUILT_IN = {
    "semantickitti": {
        "car": (10, 252),
        "bicycle": (11,),
        "motorcycle": (15,),
        "truck": (18, 258),
        "other-vehicle": (20, 13, 16, 256, 257, 259),
        "person": (30, 254),
        "bicyclist": (31, 253),
        "motorcyclist": (32, 255),
        "road": (40, 60),
        "parking": (44,),
        "sidewalk": (48,),
        "other-ground": (49,),
        "building": (50,),
        "fence": (51,),
        "vegetation": (70,),
        "trunk": (71,),
        "terrain": (72,),
        "pole": (80,),
        "traffic-sign": (81,),
    },
    "nuscenes": {
        "barrier": (9,),
        "bicycle": (14,),
        "bus": (16, 15),
        "car": (17,),
        "construction_vehicle": (18,),
        "motorcycle": (21,),
        "pedestrian": (2, 3, 4, 6),
        "traffic_cone": (12,),
        "trailer": (22,),
        "truck": (23,),
        "driveable_surface": (24,),
        "other_flat": (25,),
        "sidewalk": (26,),
        "terrain": (27,),
        "manmade": (28,),
        "vegetation": (30,),
    },
}


def read_class_map(source: str | os.PathLike[str]) -> dict[str, tuple[int, ...]]:
    """Each class's name and codes, for `train`.

    Args:
        source: `"semantickitti"`, `"nuscenes"`, or a YAML or JSON file. The file maps each name to a code or a list of
            codes, or is a configuration of SemanticKITTI's tools, with `labels`, `learning_map` and `learning_map_inv`.

    Example:
        >>> read_class_map("semantickitti")["car"]
        (10, 252)
    """
    if (name := os.fspath(source).lower().replace("-", "").replace("_", "")) in _BUILT_IN:
        return dict(_BUILT_IN[name])
    data = Path(source).read_bytes()
    try:
        if Path(source).suffix.lower() == ".json":
            contents = json.loads(data, object_pairs_hook=_distinct, parse_int=str)
        else:
            contents = yaml.load(data, _TextLoader)
        if not isinstance(contents, dict) or not contents:
            raise ValueError("it must give each class's name and codes, as in `vegetation: [5, 3, 4]`")
        if "learning_map" in contents:
            return _of_configuration(contents)
        return {name: _codes(name, listed) for name, listed in contents.items()}
    except KeyError as error:
        raise io.FileFormatError(f"{source}: the class map lacks {error}") from error
    except (AttributeError, TypeError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise io.FileFormatError(f"{source}: not a class map: {' '.join(str(error).split())}") from error


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, so that a class called "no" is not False, and the code 010 is not 8."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return _distinct(self.construct_pairs(node, deep))


def _distinct(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"{key!r} is given twice")
        mapping[key] = value
    return mapping


def _codes(name: str, listed: object) -> tuple[int, ...]:
    words = listed.split(",") if isinstance(listed, str) else listed
    if not isinstance(words, list) or not all(isinstance(w, str) and w.strip().lstrip("-").isdecimal() for w in words):
        raise ValueError(f"the codes of {name!r} must be whole numbers, as in `vegetation: [5, 3, 4]`")
    return tuple(dict.fromkeys(map(int, words)))


def _of_configuration(contents: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    ignored = contents.get("learning_ignore", {"0": True})
    return _distinct(
        (name, _codes(name, [first, *(code for code, to in contents["learning_map"].items() if to == index)]))
        for index, first in sorted(contents["learning_map_inv"].items(), key=lambda item: int(item[0]))
        if str(ignored.get(index)).lower() != "true"
        for name in [contents["labels"][first]]
    )
