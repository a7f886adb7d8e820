"""Pack, in a new folder, all that the GPU run needs on a machine with no network. benchmarks/gpu/README.md says how."""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

from ..common import ROOT, Results
from ..common.scans import Scan, add_scans
from . import peers

FORMAT_VERSION = 2
MANIFEST = "pack.json"
SOURCES = ["LICENSE", "benchmarks", "conftest.py", "packages", "pyproject.toml", "tests", "tools"]
# All of these work under any Python. pytest needs the last two under 3.10.
LIBRARIES = ["pybind11>=2.13", "pytest>=8.2,<10", "pytest-xdist", "exceptiongroup", "tomli"]
BUILD_TOOLS = ["cmake>=3.18", "ninja>=1.11"]


def python_version(text: str) -> tuple[int, int]:
    major, minor = map(int, text.split("."))
    return major, minor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path)
    add_scans(parser)
    help = "that of the GPU machine, such as 3.12, since spconv's wheels are for one (default: this one)"
    parser.add_argument("--python-version", type=python_version, default=sys.version_info[:2], help=help)
    parser.add_argument("--build-tools", action="store_true", help="add CMake and Ninja, for this kind of processor")


def manifest() -> dict | None:
    """What the pack that this file is in says of itself, if it is in one."""
    return json.loads((ROOT / MANIFEST).read_text()) if (ROOT / MANIFEST).exists() else None


def packed_scans() -> list[Scan]:
    return [Scan(name, ROOT / path, *numbers) for name, path, *numbers in (manifest() or {}).get("scans", [])]


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _fill(args: argparse.Namespace) -> None:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *SOURCES]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            _copy(ROOT / name, args.folder / name)
    scans = []
    for number, scan in enumerate(args.scans):
        if scan.path:
            scans.append(scan._replace(path=f"scans/{number}{scan.path.suffix}"))
            _copy(scan.path, args.folder / scans[-1].path)
    libraries = [*LIBRARIES, *BUILD_TOOLS * args.build_tools]
    subprocess.run([*peers.PIP, "--target", args.folder / "libraries", *libraries], check=True)
    peers.pack(args.folder / peers.ARCHIVE.name, args.python_version)
    commit = subprocess.check_output(["git", "describe", "--always", "--dirty"], cwd=ROOT, text=True).strip()
    facts = {"version": FORMAT_VERSION, "commit": commit, "python": args.python_version, "scans": scans}
    (args.folder / MANIFEST).write_text(json.dumps(facts))


def run(args: argparse.Namespace) -> Results:
    if args.folder.exists():
        raise SystemExit(f"{args.folder} exists already")
    args.folder.mkdir(parents=True)
    try:
        _fill(args)
    except BaseException:
        shutil.rmtree(args.folder)  # Half a pack would only fail later, on the GPU.
        raise
    size = sum(path.stat().st_size for path in args.folder.rglob("*") if path.is_file())
    yield {
        "folder": str(args.folder),
        "mib": round(size / 2**20),
        "in_it_run": "python -B -m benchmarks gpu --out RESULTS",
    }
