"""Pack, in a new folder, all that gpu.py needs on a machine with no network. gpu.md has the instructions."""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

from scenes import load_points

ROOT = Path(__file__).resolve().parents[1]
FORMAT_VERSION = 1
SOURCES = ["LICENSE", "benchmarks", "conftest.py", "packages", "pyproject.toml", "tests", "tools"]
PEER = "spconv-triton==1.0.0"  # Packed without its dependencies, which are torch and NumPy.
# All of these work under any Python. pytest needs the last two under 3.10.
LIBRARIES = ["pybind11>=2.13", "pytest>=8.2,<10", "pytest-xdist", "exceptiongroup", "tomli"]
BUILD_TOOLS = ["cmake>=3.18", "ninja>=1.11"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    scan = ("PATH", "VOXEL_SIZE", "UNITS_PER_METRE")
    help = "KITTI .bin or .npy; repeatable, the most important first (default: a synthetic street)"
    parser.add_argument("--scan", nargs=3, action="append", default=[], metavar=scan, help=help)
    parser.add_argument("--build-tools", action="store_true", help="add CMake and Ninja, for this kind of processor")
    args = parser.parse_args()
    if args.folder.exists():
        parser.error(f"{args.folder} exists already")
    if len({Path(path).stem for path, *_ in args.scan}) < len(args.scan):
        parser.error("the scans need names that differ, since the results go by them")
    for path, voxel_size, units in args.scan:  # A mistake costs nothing here, and a whole run there.
        try:
            if not (float(voxel_size) > 0 and float(units) > 0):
                raise ValueError("its voxel size and units must be positive")
            points = load_points(Path(path), float(units))
            if not len(points) or not (abs(points) < 2**30 * float(voxel_size)).all():
                raise ValueError("it has no points, or some that are NaN or out of range")
        except (IndexError, OSError, ValueError) as error:
            parser.error(f"cannot use the scan {path}: {error}")
    return args


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def pack(args: argparse.Namespace) -> None:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *SOURCES]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            copy(ROOT / name, args.folder / name)
    scans = [(f"scans/{Path(path).name}", *rest) for path, *rest in args.scan]
    for (source, *_), (target, *_) in zip(args.scan, scans, strict=True):
        copy(Path(source), args.folder / target)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", args.folder / "libraries"]
    subprocess.run([*pip, "--no-deps", PEER], check=True)
    subprocess.run([*pip, *LIBRARIES, *BUILD_TOOLS * args.build_tools], check=True)
    commit = subprocess.check_output(["git", "describe", "--always", "--dirty"], cwd=ROOT, text=True).strip()
    (args.folder / "pack.json").write_text(json.dumps({"version": FORMAT_VERSION, "commit": commit, "scans": scans}))


def main() -> None:
    args = parse_arguments()
    args.folder.mkdir(parents=True)
    try:
        pack(args)
    except BaseException:
        shutil.rmtree(args.folder)  # Half a pack would only fail later, on the GPU.
        raise
    size = sum(path.stat().st_size for path in args.folder.rglob("*") if path.is_file())
    print(f"Packed {size / 2**20:.0f} MiB. On the GPU machine: python {args.folder}/benchmarks/gpu.py --out RESULTS")


if __name__ == "__main__":
    main()
