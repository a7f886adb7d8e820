"""Gives the root distribution its dependencies.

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

PACKAGES = ("coords", "quantize", "io", "kernels", "nn", "compat", "cli")


class SiblingsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not self.metadata.core.dependencies:  # In an sdist, hatchling has read them from PKG-INFO.
            build_data["dependencies"] += [self._requirement(name) for name in PACKAGES]
        build_data["dependencies"].append(f"{self._requirement('io', '[events]')} ; extra == 'events'")

    def _requirement(self, name: str, extras: str = "") -> str:
        folder = Path(self.root, "packages", name)
        if self.target_name == "wheel" and folder.is_dir():
            return f"hypervox-{name}{extras} @ {folder.as_uri()}"
        return f"hypervox-{name}{extras}=={self.metadata.version}"
