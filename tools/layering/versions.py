"""The packages are released together, under one version."""

from collections.abc import Iterator
from pathlib import Path

from ..workspace import packages, read_project


def faults(root: Path) -> Iterator[str]:
    shared = read_project(root)
    same_minor = "~={}.{}.0".format(*shared["version"].split("."))
    for package in packages(root):
        for key in ("version", "requires-python"):
            if package.project[key] != shared[key]:
                yield f"{package.name} has {key} {package.project[key]}, but the root has {shared[key]}"
        for sibling in package.siblings:
            if str(sibling.specifier) != same_minor:
                yield f"{package.name} requires {sibling}, not {sibling.name}{same_minor}"
