"""Gives the root distribution its dependencies: every package in `packages/`, less those that are extras.

The packages are on no index, so a wheel built beside `packages/` names them by path. An sdist, and a wheel built from
one, name them by version. A metadata hook would freeze the paths into the sdist, and a static pin beside a path would
send pip to the index.

This is also the root's backend: hatchling's, less `prepare_metadata_for_build_wheel`. That skips build hooks, so an
installer that trusts it, as uv does, would install none of the packages.
"""

from pathlib import Path
from typing import Any

from hatchling.build import build_editable, build_sdist, build_wheel, get_requires_for_build_editable
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

__all__ = ["SiblingsHook", "build_editable", "build_sdist", "build_wheel", "get_requires_for_build_editable"]


class SiblingsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        extras = self.config["extras"]
        if not self.metadata.core.dependencies:  # In an sdist, hatchling has read them from PKG-INFO.
            names = sorted(path.parent.name for path in Path(self.root).glob("packages/*/pyproject.toml"))
            build_data["dependencies"] += [self._requirement(name) for name in names if name not in extras.values()]
        build_data["dependencies"] += [f"{self._requirement(extras[name])} ; extra == '{name}'" for name in extras]

    def _requirement(self, package: str) -> str:
        """`package` is the name of a folder in `packages/`, and may end in extras of its own."""
        folder = Path(self.root, "packages", package.partition("[")[0])
        if self.target_name == "wheel" and folder.is_dir():
            return f"hypervox-{package} @ {folder.as_uri()}"
        return f"hypervox-{package}=={self.metadata.version}"
