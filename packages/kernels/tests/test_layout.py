"""Triton and the C++ extension each have one way in."""

import ast
from pathlib import Path

from hypervox import kernels

PACKAGE = Path(kernels.__file__).parent


def imported_names(path):
    """Every part of every dotted name that the file imports."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]:
                yield from name.split(".")


def importers(*names):
    return {
        path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py") if {*names} & set(imported_names(path))
    }


def test_only_the_loader_imports_the_triton_back_end():
    assert importers("cuda") == {"_backends.py"}


def test_only_the_cpu_back_end_imports_the_extension():
    assert {path.partition("/")[0] for path in importers("_native")} == {"cpu"}
