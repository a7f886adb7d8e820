"""Build, test, check and time hypervox on a machine with a GPU, in one run. gpu.md has the instructions.

Tests, checks and compilation run side by side; then each timing has the machine to itself. Every stage is a process of
its own, so that a crash or the time limit loses only what it had not yet printed.
"""

import argparse
import contextlib
import importlib
import json
import os
import signal
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True  # The run writes only where it is told.

from gpu_build import ROOT, extend_path, use_packed_libraries  # noqa: E402
from gpu_jobs import Jobs, cores  # noqa: E402
from gpu_report import Report  # noqa: E402

PRECISIONS = ("float16", "tf32", "float32")
# The timings in order, each with its claim on the time that is left. What one does not use goes to those after it.
TIMINGS = {"ours": 5, "profiles": 2, "reference": 2, "threads": 3, "peer": 8, "tiles": 2}
STAGES = ("tests", "checks", *TIMINGS)
SHARE_BEFORE_TIMINGS = 0.5  # Of the time that the build leaves.
TEST_WORKERS = 4
CONFORMANCE = ("test_recorded.py", "test_spconv.py", "test_torchsparse.py")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("build/gpu"), help="folder for gpu.json and gpu.log")
    parser.add_argument("--work", type=Path, help="keep the build and compiled kernels here (default: discard them)")
    parser.add_argument("--stages", nargs="+", default=STAGES, choices=STAGES)
    parser.add_argument("--precisions", nargs="+", default=PRECISIONS, choices=PRECISIONS)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8])
    scan = ("PATH", "VOXEL_SIZE", "UNITS_PER_METRE")
    parser.add_argument("--scan", nargs=3, action="append", metavar=scan, help="repeatable (default: those packed)")
    parser.add_argument("--seconds", type=float, default=560, help="stop whatever is running after this long")
    parser.add_argument("--installed", action="store_true", help="use the installed hypervox, and build nothing")
    parser.add_argument("--build", dest="installed", action="store_false", help="build this tree (the default)")
    parser.add_argument("--rehearse", action="store_true", help="run on an imitated card; the figures mean nothing")
    parser.add_argument("--worker", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.scan and (ROOT / "pack.json").exists():
        args.scan = [(str(ROOT / path), *rest) for path, *rest in json.loads((ROOT / "pack.json").read_text())["scans"]]
    for path, *_ in args.scan or ():
        if not Path(path).is_file():
            parser.error(f"there is no scan at {path}")
    return args


def work(args: argparse.Namespace) -> None:
    """Be one stage: `args.worker` has its module, its function and their options."""
    module, function, options = args.worker
    if args.rehearse and module != "gpu_threads":
        importlib.import_module("tools.gpu.imitation").install(multiprocessors=4)
    for result in getattr(importlib.import_module(module), function)(args, **options):
        print(json.dumps(result))


def worker(module: str, function: str, **options: object) -> list[str]:
    return [__file__, *sys.argv[1:], "--worker", json.dumps([module, function, options])]


def start_tests(jobs: Jobs, rehearse: bool) -> None:
    pytest = ["-m", "pytest", "-q", "-rfE", "--tb=short", "-p", "no:cacheprovider", "-p", "xdist.plugin"]
    pytest += ["-p", "tools.gpu.imitation"] * rehearse
    cases = [*(ROOT / "tests/conformance" / name for name in CONFORMANCE), ROOT / "tests/gpu"]
    suites = {
        "tests_kernels": ([ROOT / "packages/kernels/tests/cuda"], "not interpreter", "test_nothing_to_read"),
        "tests_front_ends": (cases, "not cpu and not test_name", "test_events or (cuda and inverse)"),
        "tests_torchsparse_1_4": ([cases[2]], "cuda", "cuda and test_gradients and transpose_back"),
    }
    for name, (paths, chosen, rehearsed) in suites.items():
        workers = min(TEST_WORKERS, cores()) if name == "tests_kernels" else 0
        options = ["-m", "not triton", "-k", rehearsed if rehearse else chosen, f"--numprocesses={workers}"]
        path = [ROOT / "tests/data/torchsparse_1_4"] if name == "tests_torchsparse_1_4" else []
        jobs.start(name, [*pytest, *options, *map(str, paths)], path)


def prepare_timings(args: argparse.Namespace, jobs: Jobs) -> None:
    """Start all that may share the machine. The checks also compile our kernels."""
    if "tests" in args.stages:
        start_tests(jobs, args.rehearse)
    if "checks" in args.stages:
        for precision in args.precisions:
            jobs.start(f"checks_{precision}", worker("gpu_checks", "checks", precision=precision))
    if "tiles" in args.stages:
        jobs.start("compile_tiles", worker("gpu_tiles", "compile_candidates"), optional=True)
    if "peer" in args.stages:
        shards = 1 if args.rehearse else max(cores() - 2, 1)
        for shard in range(shards):
            share = worker("gpu_peer", "compile_candidates", shard=shard, shards=shards)
            jobs.start(f"compile_peer_{shard}", share, optional=True)


def run(args: argparse.Namespace, folder: Path, report: Report) -> None:
    use_packed_libraries()
    extend_path("PYTHONPATH", ROOT, *([] if args.installed else [folder / "site"]))
    for name, place in {"TRITON_CACHE_DIR": "triton", "CUDA_CACHE_PATH": "cuda", "TMPDIR": "tmp"}.items():
        (folder / place).mkdir(parents=True, exist_ok=True)
        os.environ[name] = str(folder / place)
    os.environ.update(PYTHONDONTWRITEBYTECODE="1", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", OMP_NUM_THREADS="1")
    with Jobs(report, folder, args.seconds) as jobs:
        if not args.installed:
            jobs.start("build", [str(ROOT / "benchmarks/gpu_build.py"), str(folder)])
        jobs.finish(1)
        if report.passed():
            jobs.start("machine", worker("gpu_checks", "machine"))
            jobs.finish(1)
        if not report.passed():
            return
        prepare_timings(args, jobs)
        jobs.finish(SHARE_BEFORE_TIMINGS if set(TIMINGS) & set(args.stages) else 1)
        claims = {name: claim for name, claim in TIMINGS.items() if name in args.stages}
        for name in list(claims):
            options = {"candidates": report.peer_candidates()} if name == "peer" else {}
            module = "gpu_network" if name in ("ours", "profiles", "reference") else f"gpu_{name}"
            jobs.start(name, worker(module, name, **options))
            jobs.finish(claims[name] / sum(claims.values()))
            del claims[name]


def main() -> int:
    args = parse_arguments()
    if args.worker:
        work(args)
        return 0
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # So that the children are stopped too.
    report = Report(args.out, args.rehearse)
    with contextlib.nullcontext(args.work) if args.work else tempfile.TemporaryDirectory() as folder:
        run(args, Path(folder).resolve(), report)
    print(report.summary())
    return int(not report.passed())


if __name__ == "__main__":
    sys.exit(main())
