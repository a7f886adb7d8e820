"""Build, test and time hypervox on a GPU, and race it against spconv. benchmarks/gpu/README.md describes the stages.

Tests, checks and compilation run side by side; then each timing has the machine to itself. Every stage is a process of
its own, so that a crash or the time limit loses only what it had not yet printed.
"""

import argparse
import importlib.util
import itertools
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from ..common import ROOT, Results
from ..common.scans import Scan, add_scans
from . import pack, peers
from .build import extend_path, use_packed_libraries
from .jobs import Jobs, cores
from .report import Report
from .settings import Settings
from .stage import command

PRECISIONS = ("float16", "tf32", "float32")
# The timings in order, each with its claim on the time that is left. What one does not use goes to those after it.
TIMINGS = {"race": 16, "profiles": 2, "forms": 3, "layers": 2, "threads": 3, "tiles": 2}
FUNCTIONS = {
    "profiles": "race.profiles",
    "forms": "native.forms",
    "layers": "native.layers",
    "threads": "threads.threads",
    "tiles": "tiles.tiles",
}
STAGES = ("tests", "checks", *TIMINGS)
SHARE_BEFORE_TIMINGS = 0.5  # Of the time that the build leaves.
TEST_WORKERS = 4
CONFORMANCE = ("test_recorded.py", "test_spconv.py", "test_torchsparse.py")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("build/gpu"), help="folder for gpu.json, gpu.png and gpu.log")
    parser.add_argument("--work", type=Path, help="keep the build, the peers and compiled kernels here for another run")
    add_scans(parser)
    parser.add_argument("--stages", nargs="+", default=STAGES, choices=STAGES)
    parser.add_argument("--precisions", nargs="+", default=PRECISIONS[:2], choices=PRECISIONS)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8])
    help = "(default: spconv, where it has a build)"
    parser.add_argument("--peer", choices=["spconv", "spconv-triton"], help=help)
    parser.add_argument("--seconds", type=float, default=560, help="stop whatever is running after this long")
    parser.add_argument("--installed", action="store_true", help="use the installed hypervox, and build nothing")
    help = "imitate this GPU (default: sm_90), on a few points; the figures mean nothing"
    parser.add_argument("--rehearse", nargs="?", const="sm_90", metavar="GPU", help=help)


def start_tests(jobs: Jobs, rehearsal: str | None) -> None:
    pytest = ["-m", "pytest", "-q", "-rfEs", "--tb=short", "-p", "no:cacheprovider", "-p", "xdist.plugin"]
    imitation = ["-p", "tools.gpu.imitation", f"--imitate={rehearsal}"] if rehearsal else []
    workers = f"--numprocesses={0 if rehearsal else min(TEST_WORKERS, cores())}"
    cases = [str(ROOT / "tests/conformance" / name) for name in CONFORMANCE]
    workflows = str(ROOT / "tests/gpu/test_workflows.py")
    # The arguments of each suite, the tests that it runs, and the few that a rehearsal runs.
    suites = {
        "kernels": ([str(ROOT / "packages/kernels/tests/cuda"), workers], "not interpreter", "test_nothing_to_read"),
        "front_ends": (
            [*cases, str(ROOT / "tests/gpu"), f"--ignore={workflows}"],
            "not cpu and not test_name",
            "test_events or (cuda and inverse)",
        ),
        "torchsparse_1_4": (cases[2:], "cuda", "cuda and test_gradients and transpose_back"),
        "workflows": ([workflows, workers], "", "test_other_layers"),
    }
    for name, (arguments, chosen, rehearsed) in suites.items():
        path = [ROOT / "tests/data/torchsparse_1_4"] if name == "torchsparse_1_4" else []
        selection = ["-m", "not triton", "-k", rehearsed if rehearsal else chosen]
        jobs.start(f"tests_{name}", [*pytest, *imitation, *selection, *arguments], path)


class Run:
    def __init__(self, args: argparse.Namespace, settings: Settings, jobs: Jobs) -> None:
        self.args = args
        self.settings = settings
        self.jobs = jobs
        self.report = jobs.report
        self.peers_folder = jobs.folder / "peers"

    def set_up(self) -> bool:
        """Whether there is a GPU, with all that it takes to go on."""
        if not self.args.installed:
            self.jobs.start("build", ["-m", "benchmarks.gpu.build", str(self.jobs.folder)])
        self.jobs.finish(1)
        if self.report.passed():
            self.jobs.start("machine", command(self.settings, "checks.machine"))
            self.jobs.finish(1)
        if self.report.passed() and "race" in self.args.stages:
            self.jobs.start("peers", ["-m", "benchmarks.gpu.peers", str(self.peers_folder)])
            self.jobs.finish(1)
            if self.report.passed():
                architecture = self.report.results("machine")[0]["architecture"]
                is_rehearsal = bool(self.settings.rehearsal)
                self.report.peer = peers.choose(self.peers_folder, architecture, is_rehearsal, self.args.peer)
        return self.report.passed()

    def start_untimed(self) -> None:
        """Start all that may share the machine."""
        settings = self.settings
        if "tests" in self.args.stages:
            start_tests(self.jobs, settings.rehearsal)
        if "checks" in self.args.stages:
            for precision in dict.fromkeys([*settings.precisions, "float32"]):
                self.jobs.start(f"checks_{precision}", command(settings, "checks.checks", precision=precision))
        if "tiles" in self.args.stages:
            self.jobs.start("compile_tiles", command(settings, "tiles.compile_candidates"), optional=True)
        if "race" in self.args.stages:
            kinds = list(itertools.product(("detector", "unet"), settings.precisions))
            for network, precision in kinds[:1] if settings.rehearsal else kinds:  # The interpreter compiles nothing.
                compiling = command(settings, "race.compile_ours", network=network, precision=precision)
                self.jobs.start(f"compile_{network}_{precision}", compiling, optional=True)
        if self.report.peer == peers.SPCONV_TRITON:
            shards = 1 if settings.rehearsal else max(cores() - 2, 1)
            path = self.report.peer.import_path(self.peers_folder)
            for shard in range(shards):
                share = command(settings, "spconv_triton_tuning.compile_candidates", shard=shard, shards=shards)
                self.jobs.start(f"compile_peer_{shard}", share, path, optional=True)

    def _start_ours(self, batch: int) -> None:
        self.jobs.start(f"race_ours_{batch}", command(self.settings, "race.ours", batch=batch))

    def _start_peer(self, batch: int) -> None:
        peer = self.report.peer
        options = {
            "batch": batch,
            "library": peer.library,
            "folder": str(peer.folder(self.peers_folder)),
            "device": peer.device,
            "candidates": self.report.peer_candidates(),
        }
        racing = command(self.settings, "race.peer", imitate=peer.device == "cuda", **options)
        self.jobs.start(f"race_peer_{batch}", racing, peer.import_path(self.peers_folder))

    def _start_timing(self, name: str) -> None:
        self.jobs.start(name, command(self.settings, FUNCTIONS[name], imitate=name != "threads"))

    def time(self) -> None:
        """Each batch size gets new processes, because a peer tunes itself on the first sizes that it sees."""
        queue: list[tuple[Callable[..., None], object, float]] = []
        if "race" in self.args.stages:
            sides = list(itertools.product(self.settings.batches, (self._start_ours, self._start_peer)))
            queue += [(start, batch, TIMINGS["race"] / len(sides)) for batch, start in sides]
        queue += [(self._start_timing, name, TIMINGS[name]) for name in FUNCTIONS if name in self.args.stages]
        for place, (start, argument, claim) in enumerate(queue):
            start(argument)
            self.jobs.finish(claim / sum(claim for *_, claim in queue[place:]))


def confine_to(folder: Path, is_installed: bool) -> None:
    """Make child processes import this tree, and write nowhere but in `folder`."""
    use_packed_libraries()
    extend_path("PYTHONPATH", ROOT, *([] if is_installed else [folder / "site"]))
    caches = {
        "TRITON_CACHE_DIR": "triton",
        "CUDA_CACHE_PATH": "cuda",
        "TMPDIR": "tmp",
        "PYTHONPYCACHEPREFIX": "bytecode",
    }
    for name, place in caches.items():
        (folder / place).mkdir(parents=True, exist_ok=True)
        os.environ[name] = str(folder / place)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each of some twenty processes would compile torch again.
    os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", OMP_NUM_THREADS="1")


def check_arguments(args: argparse.Namespace) -> None:
    if min(args.batches) < 1:
        raise SystemExit("--batches must be at least 1")
    packed = pack.manifest()
    needs_spconv = "race" in args.stages and args.peer != "spconv-triton"
    if packed and needs_spconv and packed["python"] != [*sys.version_info[:2]]:
        remedy = "pack again with --python-version {}.{}, or pass --peer spconv-triton".format(*sys.version_info)
        raise SystemExit("the packed spconv is for Python {}.{}: {}".format(*packed["python"], remedy))


def draw_chart(folder: Path) -> bool:
    """Whether nothing failed. A machine with no network may lack matplotlib."""
    drawing = ["-m", "benchmarks", "gpu-chart", str(folder / "gpu.json")]
    if importlib.util.find_spec("matplotlib") is None:
        print(
            f"There is no matplotlib here. Where there is, draw the chart: python {' '.join(drawing)}", file=sys.stderr
        )
        return True
    return subprocess.run([sys.executable, *drawing], stdout=subprocess.DEVNULL, check=False).returncode == 0


def run(args: argparse.Namespace) -> Results:
    check_arguments(args)
    scans = (args.scans == [Scan()] and pack.packed_scans()) or args.scans
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # So that the children are stopped too.
    report = Report(args.out, bool(args.rehearse))
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.work or Path(scratch, "work")).resolve()
        confine_to(folder, args.installed)
        settings = Settings(
            scans=scans[:1] if args.rehearse else scans,
            precisions=list(dict.fromkeys(args.precisions)),
            batches=list(dict.fromkeys(args.batches)),
            rehearsal=args.rehearse,
            work=Path(scratch),  # Never kept, so that no run is checked against another's weights or outputs.
        )
        with Jobs(report, folder, args.seconds) as jobs:
            stages = Run(args, settings, jobs)
            if stages.set_up():
                stages.start_untimed()
                jobs.finish(SHARE_BEFORE_TIMINGS if set(TIMINGS) & set(args.stages) else 1)
                stages.time()
        is_drawn = not report.race() or draw_chart(args.out)
    print(report.summary(), file=sys.stderr)
    passed = report.passed() and is_drawn
    yield {"passed": passed, "rehearsal": report.rehearsal, "results": str(args.out / "gpu.json")}
    if not passed:
        raise SystemExit(1)
