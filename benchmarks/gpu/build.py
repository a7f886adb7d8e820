"""Build the packages with CMake and Ninja alone, with no index and no build back end."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from ..common import ROOT

LIBRARIES = ROOT / "libraries"  # Only a pack has it.


def extend_path(variable: str, *folders: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(variable)]))


def use_packed_libraries() -> None:
    """Let child processes find them. CMake's launcher in bin/ needs the Python that packed it, and is passed over."""
    if LIBRARIES.is_dir():
        extend_path("PYTHONPATH", LIBRARIES)
        extend_path("PATH", LIBRARIES / "cmake/data/bin", LIBRARIES / "bin")
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)


def build(folder: Path) -> None:
    """They can then be imported from `folder / "site"`."""
    import pybind11

    if missing := [tool for tool in ("cmake", "ninja") if not shutil.which(tool)]:
        raise SystemExit(f"this machine has no {' and no '.join(missing)}: pack with --build-tools")
    site = folder / "site"
    for source in ROOT.glob("packages/*/src"):
        for path in source.rglob("*.py"):  # The contents alone: a read-only pack must not make a read-only copy.
            copy = site / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    settings = [f"-Dpybind11_DIR={pybind11.get_cmake_dir()}", f"-DPython_EXECUTABLE={sys.executable}"]
    for source in sorted(path.parent for path in ROOT.glob("packages/*/CMakeLists.txt")):
        for step in (
            ["-G", "Ninja", "-S", source, "-B", folder / source.name, "-DCMAKE_BUILD_TYPE=Release", *settings],
            ["--build", folder / source.name],
            ["--install", folder / source.name, "--prefix", site],
        ):
            subprocess.run(["cmake", *step], check=True)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
