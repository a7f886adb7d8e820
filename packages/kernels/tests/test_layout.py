"""Generic code reaches a back end only through `load_backend`."""

import ast
import pickle
from pathlib import Path

import pytest

from hypervox import kernels

PACKAGE = Path(kernels.__file__).parent


def imported_names(path):
    """Every part of every dotted name that the file imports."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]:
                yield from name.split(".")


def test_only_the_loader_and_the_public_names_import_a_fast_back_end():
    importers = {
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        if path.parent.name != "cpu" and {"cpu", "cuda", "_native"} & set(imported_names(path))
    }
    assert importers == {"__init__.py", "_backends.py"}


@pytest.mark.parametrize("former", ["_sets.CellSet", "_maps.KernelMap", "_rows.relu", "_convolution.convolution"])
def test_names_in_pickles_of_the_first_release_load(former):
    module, name = former.split(".")
    assert pickle.loads(f"chypervox.kernels.{module}\n{name}\n.".encode()) is getattr(kernels, name)
