"""Test, check, tune and time the CUDA back end in one run, and print one JSON object.

Stages: `tests` (the CUDA tests and the conformance cases), `checks` (repeatability, waits, launches and the slowest
kernels), `ours`, `peer` and `reference` (MinkUNet18 on hypervox, on spconv-triton, and on the float32 reference), and
`tiles` (a sweep of tile sizes). Tests and compilation run side by side; then each timing has the card to itself. Every
stage is a process of its own, so that a crash or the time limit loses only what it had not yet printed.
"""

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
STAGES = ("tests", "checks", "ours", "peer", "reference", "tiles")
SHARE_FOR_COMPILING = 0.6


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    scan = ("PATH", "VOXEL_SIZE", "UNITS_PER_METRE")
    parser.add_argument(
        "--scan", nargs=3, action="append", metavar=scan, help="repeatable (default: a synthetic street)"
    )
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8])
    parser.add_argument("--precision", default="float16", choices=["float16", "tf32", "float32"])
    parser.add_argument("--stages", nargs="+", default=STAGES, choices=STAGES)
    parser.add_argument("--seconds", type=float, default=560, help="stop whatever is running after this long")
    parser.add_argument("--out", type=Path, default=Path("build/gpu"), help="folder for gpu.json and gpu.log")
    parser.add_argument("--build", action="store_true", help="use this checkout, built with CMake and pybind11 alone")
    parser.add_argument(
        "--rehearse", action="store_true", help="run in the interpreter, tiny; the figures mean nothing"
    )
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    parser.add_argument("--shard", nargs=2, type=int, help=argparse.SUPPRESS)
    return parser.parse_args()


def build(folder: Path) -> Path:
    """Install the packages with no index and no build back end, and return the folder to import them from."""
    import pybind11

    site = folder / "site"
    for source in ROOT.glob("packages/*/src"):
        shutil.copytree(source, site, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    settings = [f"-Dpybind11_DIR={pybind11.get_cmake_dir()}", f"-DPython_EXECUTABLE={sys.executable}"]
    for name in ("coords", "kernels"):
        for step in (
            ["-S", ROOT / "packages" / name, "-B", folder / name, "-DCMAKE_BUILD_TYPE=Release", *settings],
            ["--build", folder / name, "--parallel", str(os.cpu_count())],
            ["--install", folder / name, "--prefix", site],
        ):
            subprocess.run(["cmake", *step], check=True, stdout=sys.stderr)
    return site


class Job:
    """A child process. The lines of its output that are JSON objects are its results."""

    def __init__(self, name: str, arguments: list[str], folder: Path) -> None:
        self.name, self.path, self.start = name, folder / f"{name}.log", time.monotonic()
        with self.path.open("w") as output:
            self.process = subprocess.Popen([sys.executable, "-u", *arguments], stdout=output, stderr=output)

    def finish(self, deadline: float, log: Path) -> dict[str, Any]:
        try:
            status = "failed" if self.process.wait(max(deadline - time.monotonic(), 0)) else "ok"
        except subprocess.TimeoutExpired:
            status = "out of time"
            self.process.kill()
            self.process.wait()
        lines = self.path.read_text(errors="replace").splitlines()
        with log.open("a") as file:
            print(f"==== {self.name}: {status}", *lines, sep="\n", file=file)
        print(f"{self.name}: {status}, {time.monotonic() - self.start:.0f} s after its start", file=sys.stderr)
        results = [json.loads(line) for line in lines if line.startswith('{"') and line.endswith("}")]
        last_lines = [line for line in lines if not line.startswith('{"')][-1 if status == "ok" else -12 :]
        return {"status": status, "results": results, "last_lines": last_lines}


def test_arguments(rehearse: bool) -> list[str]:
    paths = [str(ROOT / "packages/kernels/tests/cuda"), str(ROOT / "tests/conformance/test_recorded.py")]
    if rehearse:
        return ["-m", "pytest", "-q", *paths, "-k", "test_a_unet_matches or test_matches_recording"]
    workers = ["-n", "4"] if importlib.util.find_spec("xdist") else []
    return ["-m", "pytest", "-q", "-rfEs", "--tb=short", *workers, *paths, "-m", "not triton"]


def compare(report: dict[str, Any]) -> list[dict[str, Any]]:
    """Per scene and step: the others' time over ours, and our peak memory over the peer's."""
    found = {
        stage: {(row["scene"], row["batch"], row["step"]): row for row in report.get(stage, {}).get("results", [])}
        for stage in ("ours", "peer", "reference")
    }
    rows = []
    for (scene, batch, step), ours in found["ours"].items():
        row = {"scene": scene, "batch": batch, "step": step}
        for stage in ("peer", "reference"):
            if other := found[stage].get((scene, batch, step.removesuffix("_fused"))):
                row[f"speed_over_{stage}"] = round(other["ms"] / ours["ms"], 2)
                if stage == "peer" and other["peak_mb"]:
                    row["memory_over_peer"] = round(ours["peak_mb"] / other["peak_mb"], 2)
        rows.append(row)
    return rows


def run_stages(args: argparse.Namespace, folder: Path) -> dict[str, Any]:
    start, log = time.monotonic(), args.out / "gpu.log"
    args.out.mkdir(parents=True, exist_ok=True)
    log.write_text("")
    if args.build:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(build(folder)), os.environ.get("PYTHONPATH")]))
    if args.rehearse:
        os.environ.update(TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="")
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # The cores are for the compilers.
    report: dict[str, Any] = {"rehearsal": args.rehearse, "precision": args.precision}

    def worker(name: str, *shard: int) -> Job:
        arguments = [__file__, *sys.argv[1:], "--worker", name, *(["--shard", *map(str, shard)] if shard else [])]
        return Job(f"compile_{name}_{shard[0]}" if shard else name, arguments, folder)

    def record(job: Job, share: float) -> None:
        report[job.name] = job.finish(start + share * args.seconds, log)
        (args.out / "gpu.json").write_text(json.dumps({**report, "comparison": compare(report)}, indent=1))

    record(worker("machine"), 1)
    if report["machine"]["status"] != "ok":
        return report
    # spconv-triton tunes itself over some 1,700 kernels, which one core would compile for half an hour.
    shards = {"peer": 1 if args.rehearse else max((os.cpu_count() or 1) - 3, 1), "tiles": 1}
    jobs = [Job("tests", test_arguments(args.rehearse), folder)] if "tests" in args.stages else []
    jobs += [worker(name, i, count) for name, count in shards.items() if name in args.stages for i in range(count)]
    for job in jobs:
        record(job, SHARE_FOR_COMPILING)
    # The peer goes last: it alone can overrun by much.
    for name in ("checks", "ours", "reference", "tiles", "peer"):
        if name in args.stages:
            record(worker(name), 1)
    return {**report, "comparison": compare(report)}


def main() -> int:
    args = parse_arguments()
    if args.worker:
        import gpu_network
        import gpu_tiles

        for result in (gpu_tiles.sweep if args.worker == "tiles" else getattr(gpu_network, args.worker))(args):
            print(json.dumps(result))
        return 0
    with tempfile.TemporaryDirectory() as folder:
        report = run_stages(args, Path(folder))
    print(json.dumps(report))
    return int(any(isinstance(stage, dict) and stage["status"] != "ok" for stage in report.values()))


if __name__ == "__main__":
    sys.exit(main())
