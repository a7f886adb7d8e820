"""The repository's packages, as their `pyproject.toml` files describe them."""

import ast
import sys
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).resolve().parents[1]


def read_pyproject(folder: Path) -> dict[str, Any]:
    return tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))


def read_project(folder: Path) -> dict[str, Any]:
    return read_pyproject(folder)["project"]


@dataclass(frozen=True)
class Package:
    folder: Path
    project: dict[str, Any]

    @property
    def name(self) -> str:
        return self.project["name"]

    @property
    def modules(self) -> list[str]:
        """The outermost Python packages in it."""
        found = [source for source in self.sources if source.name == "__init__.py"]
        return sorted(self.module_of(source) for source in found if source.parents[1] / source.name not in found)

    @property
    def module(self) -> str:
        """The name that users import."""
        return self.folder.name if self.folder.name in self.modules else self.modules[0]

    @property
    def is_front_end(self) -> bool:
        """Whether it provides another library's modules."""
        return not self.module.startswith("hypervox.")

    @property
    def is_extra(self) -> bool:
        """Whether the root installs it only when asked to."""
        return self.folder.name in read_project(self.folder.parents[1]).get("optional-dependencies", {})

    @property
    def exports(self) -> dict[str, list[str]]:
        """Each module's `__all__`, empty unless it is a plain list of strings. Nothing is imported."""
        exports: dict[str, list[str]] = {}
        for source in self.sources:
            names = exports[self.module_of(source)] = []
            for node in ast.parse(source.read_text("utf-8"), source).body:
                match node:
                    case ast.Assign(targets=[ast.Name(id="__all__")], value=ast.List(elts=items)):
                        names += [str(item.value) for item in items if isinstance(item, ast.Constant)]
                    case ast.ImportFrom(module=str(module), level=1, names=[ast.alias(name="*")]):
                        names.append(module)  # A package that is the sum of its modules exports those.
        return exports

    @property
    def requirements(self) -> list[Requirement]:
        return [Requirement(line) for line in self.project["dependencies"]]

    @property
    def siblings(self) -> list[Requirement]:
        return [requirement for requirement in self.requirements if requirement.name.startswith("hypervox-")]

    @property
    def needs_torch(self) -> bool:
        return any(requirement.name == "torch" for requirement in self.requirements)

    @property
    def sources(self) -> list[Path]:
        return sorted(self.folder.glob("src/**/*.py"))

    def module_of(self, source: Path) -> str:
        return ".".join(source.relative_to(self.folder / "src").with_suffix("").parts).removesuffix(".__init__")


def packages(root: Path = ROOT) -> list[Package]:
    """Every package in `packages/`, after those that it depends on, and the front ends last."""
    folders = [path.parent for path in sorted(root.glob("packages/*/pyproject.toml"))]
    found = {package.name: package for package in (Package(folder, read_project(folder)) for folder in folders)}
    below = {name: [each.name for each in package.siblings if each.name in found] for name, package in found.items()}
    ordered = [found[name] for name in TopologicalSorter(below).static_order()]
    return sorted(ordered, key=lambda package: package.is_front_end)


def third_party_requirements() -> list[str]:
    """What the packages need from an index, with every extra."""
    lines: set[str] = set()
    for package in packages():
        lines.update(package.project["dependencies"], *package.project.get("optional-dependencies", {}).values())
    return sorted(line for line in lines if not line.startswith("hypervox-"))
