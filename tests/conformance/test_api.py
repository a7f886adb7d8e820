"""Every name that MinkowskiEngine's users import exists, and takes the same leading parameters."""

import importlib
import inspect
from operator import attrgetter
from pathlib import Path

import pytest

import MinkowskiEngine as ME

ROWS = [line.split() for line in Path(__file__).with_name("api.txt").read_text().splitlines()[1:]]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_name(row):
    (module, attribute), expected = row[0].split(":"), row[1:]
    found = attrgetter(attribute)(importlib.import_module(module))
    parameters = (
        [name for name in inspect.signature(found).parameters if name not in ("self", "ctx")] if expected else []
    )
    assert parameters[: len(expected)] == expected


def test_importing_a_module_leaves_the_class_of_the_same_name_in_place():
    importlib.import_module("MinkowskiEngine.MinkowskiConvolution")
    assert inspect.isclass(ME.MinkowskiConvolution)
