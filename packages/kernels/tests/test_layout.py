"""Triton and the C++ extension each have one way in, and the back ends have the same functions."""

import ast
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


def importers(*names):
    return {
        path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py") if {*names} & set(imported_names(path))
    }


def test_nothing_but_load_backend_imports_the_triton_back_end():
    assert importers("cuda") == set()


def test_only_the_cpu_back_end_imports_the_extension():
    assert {path.partition("/")[0] for path in importers("_native")} == {"cpu"}


def signatures(backend):
    """The types that each function takes and returns, read from the source, so that Triton is not imported."""
    found = {}
    for line in ast.parse((PACKAGE / backend / "__init__.py").read_text()).body:
        if isinstance(line, ast.ImportFrom):
            names = [alias.name for alias in line.names]
            for node in ast.parse((PACKAGE / backend / f"{line.module}.py").read_text()).body:
                if isinstance(node, ast.FunctionDef) and node.name in names:
                    types = [argument.annotation for argument in node.args.args] + [node.returns]
                    found[node.name] = list(map(ast.unparse, types))
    return found


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_a_back_end_has_the_functions_of_the_reference(backend):
    assert signatures(backend) == signatures("reference") != {}
