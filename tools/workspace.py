"""The repository's packages, as their `pyproject.toml` files describe them."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).resolve().parents[1]


def read_project(folder: Path) -> dict[str, Any]:
    return tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]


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
        return self.modules[0]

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
    return [Package(path.parent, read_project(path.parent)) for path in sorted(root.glob("packages/*/pyproject.toml"))]


def third_party_requirements() -> list[str]:
    """What the packages need from an index, with every extra."""
    lines: set[str] = set()
    for package in packages():
        lines.update(package.project["dependencies"], *package.project.get("optional-dependencies", {}).values())
    return sorted(line for line in lines if not line.startswith("hypervox-"))
