"""Build an sdist of every distribution, and a wheel from each sdist.

Sdists are reproducible, so a wheel is kept only while its sdist comes out the same, byte for byte.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from build import ProjectBuilder
from packaging.tags import sys_tags
from packaging.utils import parse_wheel_filename

from ..workspace import ROOT, packages


def build_wheel(folder: Path, out: Path) -> Path:
    """Bring the sdist and the wheel of `folder` up to date in `out`, and return the wheel."""
    with tempfile.TemporaryDirectory() as scratch:
        sdist = Path(ProjectBuilder(folder).build("sdist", scratch))
        kept = out / sdist.name
        name = sdist.name.partition("-")[0]
        if kept.is_file() and kept.read_bytes() == sdist.read_bytes():
            for wheel in out.glob(f"{name}-*.whl"):
                if not parse_wheel_filename(wheel.name)[3].isdisjoint(sys_tags()):
                    return wheel
        for stale in out.glob(f"{name}-*"):
            stale.unlink()
        shutil.unpack_archive(sdist, scratch)
        wheel = Path(ProjectBuilder(str(sdist).removesuffix(".tar.gz")).build("wheel", out))
        shutil.move(sdist, kept)  # Last, so that an interrupted build is never taken for a current one.
        return wheel


def build_all(out: Path) -> list[Path]:
    """Build everything. The extras go in `out / "extras"`, so that the wheels in `out` are the default install."""
    places = {ROOT: out} | {package.folder: out / "extras" if package.is_extra else out for package in packages()}
    return [build_wheel(folder, place) for folder, place in places.items()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist")
    print(*build_all(parser.parse_args().out), sep="\n")
