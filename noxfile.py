"""Development tasks. `nox -l` lists them, and docs/contributing.md describes them.

Two sessions prepare for the rest: `build` compiles the wheels, and `libraries` installs torch and the other
dependencies, which the rest borrow. So a run compiles once and installs torch once.

With `-j 2`, sessions start in this file's order, so the longest come first.
"""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent))

from tools.workspace import ROOT, packages, third_party_requirements

nox.needs_version = ">=2026.10.20"
nox.options.default_venv_backend = "virtualenv"
nox.options.reuse_venv = "yes"
# The libraries are installed uncompiled. With this set, each process that a test starts would compile torch again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

TORCH = "torch==2.13.0"
OLDEST_TORCH = "pytorch-cpu=2.6"  # From conda-forge: PyPI's build for Linux brings gigabytes of CUDA libraries.
SPCONV = (
    "spconv==2.3.8; python_version < '3.14' and sys_platform != 'darwin'"
    " and (platform_machine == 'x86_64' or platform_machine == 'AMD64')"
)
INTERPRETER = ["triton==3.6.0", "numpy<2.4"]  # It fails on later NumPy.
CARDS = "sm_75,sm_80,sm_86,sm_89,sm_90"
CARDS_BY_TRITON = {"3.2.0": CARDS, "3.9.0": f"{CARDS},sm_100,sm_120,gfx942"}  # 3.2 came with the oldest torch.
DIST = ROOT / "dist"
PREPARED = ["build", "libraries"]
KERNELS_AND_NN = ["packages/kernels", "packages/nn"]
ORDINARY = ["-m", "not triton and not install and not peers"]
# Sessions share the cores, and a thread that spins while it waits for one makes tests many times slower.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}
TWO_THREADS = ONE_THREAD | {"OMP_NUM_THREADS": "2"}


def group(*names: str) -> list[str]:
    return list(nox.project.dependency_groups(nox.project.load_toml("pyproject.toml"), *names))


def site_packages(environment: Path) -> Path:
    scheme = "nt" if sys.platform == "win32" else "posix_prefix"
    return Path(sysconfig.get_path("purelib", scheme, {"base": environment}))


def borrow_libraries(session: nox.Session) -> None:
    """Put the `libraries` environment at the end of the session's path. What the session installs comes first."""
    own = Path(session.virtualenv.location)
    (site_packages(own) / "libraries.pth").write_text(str(site_packages(own.with_name("libraries"))))


def wheels(folder: Path = DIST) -> list[Path]:
    names = [package.name.replace("-", "_") for package in packages()]
    return [wheel for name in names for wheel in folder.rglob(f"{name}-*.whl")]


def install_wheels(session: nox.Session, chosen: list[Path], python: str | Path = "python") -> None:
    # `run`, not `install`: `nox -R` skips installs, and would then test the wheels of an earlier run.
    session.run(python, "-m", "pip", "install", "--no-deps", "--force-reinstall", *chosen, silent=True)


def prepare(session: nox.Session, *requirements: str, chosen: list[Path] | None = None) -> None:
    borrow_libraries(session)
    if requirements:
        session.install(*requirements)
    install_wheels(session, wheels() if chosen is None else chosen)


def conda_environment(session: nox.Session, name: str, *wanted: str) -> Path:
    """The folder of an environment from conda-forge, which is made once. With no conda, the session is skipped."""
    conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if conda is None:
        session.skip("needs micromamba, mamba or conda")
    prefix = session.cache_dir.resolve() / name
    if not (prefix / "bin").exists():
        session.run(
            conda,
            "create",
            "-y",
            "-p",
            prefix,
            "--override-channels",
            "-c",
            "conda-forge",
            *wanted,
            silent=True,
            external=True,
        )
    return prefix


@nox.session(default=False, allow_parallel=True)
def build(session: nox.Session) -> None:
    """Build every sdist, and a wheel from each, in dist/."""
    session.install(*group("build", "workspace"))
    session.run("python", "-m", "tools.building.wheels", "--out", DIST)


@nox.session(default=False, allow_parallel=True)
def libraries(session: nox.Session) -> None:
    """Install torch and the other dependencies, for the rest to borrow."""
    session.install("--no-compile", TORCH, *third_party_requirements())


@nox.session(requires=PREPARED, allow_parallel=True)
def tests(session: nox.Session) -> None:
    """Run the tests that `threads` does not, the docstrings' examples and the manual's code, on the wheels."""
    prepare(session, *group("test", "runtime"))
    chosen = session.posargs or [f"--ignore={path}" for path in KERNELS_AND_NN]
    session.run("pytest", *ORDINARY, *chosen, env=ONE_THREAD)


@nox.session(requires=PREPARED, allow_parallel=True)
def threads(session: nox.Session) -> None:
    """Test `kernels` and `nn` on two threads, since a race in a kernel shows only with several."""
    prepare(session, *group("test", "runtime"))
    session.run("pytest", *ORDINARY, *(session.posargs or KERNELS_AND_NN), env=TWO_THREADS)


@nox.session(requires=PREPARED, allow_parallel=True)
def triton(session: nox.Session) -> None:
    """Run the Triton kernels in the interpreter, and compile them. No GPU is needed."""
    prepare(session, *group("test"), *INTERPRETER)
    session.run("pytest", "-m", "triton", *session.posargs, env=ONE_THREAD)


@nox.session(requires=PREPARED, allow_parallel=True)
def imitation(session: nox.Session) -> None:
    """Run the conformance cases, and `quantize` in every type, on an imitated card with interpreted kernels."""
    prepare(session, *group("test"), *INTERPRETER)
    pytest = ["pytest", "-p", "tools.gpu.imitation", *session.posargs]
    cases = [f"tests/conformance/test_{name}.py" for name in ("recorded", "spconv", "torchsparse")]
    session.run(*pytest, "tests/gpu", *cases, "-k", "not cpu and not test_name", env=ONE_THREAD)
    session.run(*pytest, cases[-1], "-k", "cuda", env=ONE_THREAD | {"PYTHONPATH": "tests/data/torchsparse_1_4"})


@nox.session(requires=PREPARED, allow_parallel=True)
def install(session: nox.Session) -> None:
    """Install the packages in new environments, in each way that the manual gives, and use them."""
    borrow_libraries(session)
    session.install(*group("build", "test"))
    session.run("pytest", "tests/test_install.py", *session.posargs, env=ONE_THREAD)


@nox.session(requires=["build"], allow_parallel=True, python=False)
def oldest_torch(session: nox.Session) -> None:
    """Test `kernels` and `nn` under the oldest torch that they accept. Needs micromamba, mamba or conda."""
    if sys.platform != "linux" or sys.version_info >= (3, 14):
        session.skip("needs Linux, and Python 3.13 or earlier")
    name = f"{OLDEST_TORCH.replace('=', '-')}-{sys.implementation.cache_tag}"
    wanted = ["python={}.{}".format(*sys.version_info), OLDEST_TORCH, "numpy", "pip"]
    python = conda_environment(session, name, *wanted) / "bin" / "python"
    session.run(python, "-m", "pip", "install", *group("test"), silent=True)
    install_wheels(session, wheels(), python)
    for name in ("DYNAMIC_OUTPUT_SHAPE_OPS", "SCALAR_OUTPUTS"):  # Later versions take `fullgraph=True` to imply both.
        session.env[f"TORCHDYNAMO_CAPTURE_{name}"] = "1"
    session.run(python, "-m", "pytest", *ORDINARY, *(session.posargs or KERNELS_AND_NN), env=ONE_THREAD)


@nox.session(requires=["libraries"], allow_parallel=True)
def types(session: nox.Session) -> None:
    """Check the packages' type annotations."""
    borrow_libraries(session)
    session.install(*group("types"))
    session.run("mypy", *(session.posargs or [package.folder / "src" for package in packages()]))


@nox.session(allow_parallel=True)
def manual(session: nox.Session) -> None:
    """Build the manual in build/manual, failing on any warning. `nox -s manual -- serve` shows it as you edit."""
    session.install(*group("manual"))
    session.run("mkdocs", *(session.posargs or ["build", "--strict"]))


@nox.session(allow_parallel=True)
def lint(session: nox.Session) -> None:
    """Check the style, the format and the boundaries between packages."""
    session.install(*group("lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("python", "-m", "tools.layering")


@nox.session(default=False, requires=PREPARED)
def demo(session: nox.Session) -> None:
    """Train on a synthetic scene, and label it."""
    prepare(session)
    session.run("hypervox", "demo", *session.posargs)


@nox.session(default=False, requires=PREPARED)
def bench(session: nox.Session) -> None:
    """Time MinkUNet18 on the CPU, beside the real spconv and MinkowskiEngine."""
    prepare(session, SPCONV, chosen=sorted(DIST.glob("*.whl")))  # Not the extras: ours would overwrite the real spconv.
    session.run("python", "-m", "benchmarks", "peers", *session.posargs)


@nox.session(default=False, requires=PREPARED)
def gpu(session: nox.Session) -> None:
    """Test on a GPU and race the real spconv, into build/gpu. With no GPU: `nox -s gpu -- --rehearse`."""
    prepare(session, *group("test", "runtime"), "pytest-xdist")
    work = session.cache_dir.resolve() / "gpu"
    if any(argument.startswith("--rehearse") for argument in session.posargs):
        # Outside the environment, so that a later run on a GPU still finds the Triton that came with torch.
        interpreter = work / "interpreter"
        session.install("--no-compile", "--upgrade", f"--target={interpreter}", *INTERPRETER)
        session.env["PYTHONPATH"] = str(interpreter)
    session.run(
        "python", "-m", "benchmarks", "gpu", "--installed", f"--work={work}", "--seconds=3600", *session.posargs
    )


@nox.session(default=False, requires=PREPARED)
def peers(session: nox.Session) -> None:
    """Exchange files with PDAL, PCL and Open3D, and events with tonic. Needs micromamba, mamba or conda, and libusb."""
    prefix = conda_environment(session, "pdal-pcl", "pdal", "pcl")
    prepare(session, *group("test"), "open3d", "tonic")
    env = {"PATH": f"{os.environ['PATH']}{os.pathsep}{prefix / 'bin'}", "PROJ_DATA": str(prefix / "share/proj")}
    session.run("pytest", "-m", "peers", "tests/peers", *session.posargs, env=env)


@nox.session(default=False, requires=PREPARED, allow_parallel=True)
@nox.parametrize("version", list(CARDS_BY_TRITON))
def cards(session: nox.Session, version: str) -> None:
    """Compile and launch every kernel for every card on a stub driver, under the oldest and the newest Triton."""
    prepare(session, *group("test"), f"triton=={version}", "setuptools")  # The oldest builds its launchers with that.
    session.run("pytest", "tests/cards", f"--cards={CARDS_BY_TRITON[version]}", *session.posargs, env=ONE_THREAD)


@nox.session(default=False, requires=PREPARED)
def api(session: nox.Session) -> None:
    """Rewrite the snapshot of the public names."""
    prepare(session, *group("workspace"))
    session.run("python", "-m", "tools.api.snapshot")


@nox.session(default=False, requires=["build"])
def other_torch(session: nox.Session) -> None:
    """Test the same wheels under another torch: `nox -s other_torch -- VERSION [PYTEST ARGUMENTS]`."""
    version, *arguments = session.posargs or ["2.14.1"]
    session.install("--no-compile", f"torch=={version}", *third_party_requirements(), *group("test"))
    install_wheels(session, wheels())
    session.run("pytest", *ORDINARY, *(arguments or KERNELS_AND_NN))


@nox.session(default=False, requires=["libraries"])
def sanitize(session: nox.Session) -> None:
    """Test both extensions under the address and undefined-behaviour sanitizers. Needs Linux and GCC."""
    borrow_libraries(session)
    session.install(*group("build", "test"))
    out = ROOT / "build" / "sanitize"
    compiling = {
        "CXX": "g++",
        "CXXFLAGS": "-O1 -g1 -fno-omit-frame-pointer -fno-sanitize-recover=all "
        "-fsanitize=address,undefined,float-cast-overflow",
        "SKBUILD_CMAKE_BUILD_TYPE": "Sanitize",  # A type with no flags of its own, which is not stripped.
    }
    session.run("python", "-m", "tools.building.wheels", "--out", out, env=compiling)
    install_wheels(session, wheels(out))
    # Python is not built with ASan, so its runtime must load first, and libstdc++ with it for exceptions to work.
    runtimes = [
        str(session.run("g++", f"-print-file-name={name}", external=True, silent=True)).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    running = {
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python and torch free little at exit.
        "UBSAN_OPTIONS": "print_stacktrace=1",
    }
    chosen = session.posargs or ["packages/coords", "packages/quantize", "packages/kernels"]
    session.run("pytest", "-m", "not triton", "--capture=sys", *chosen, env=running)


@nox.session(default=False, python=False)
def neon(session: nox.Session) -> None:
    """Test the NEON kernels under emulation. Needs Debian's g++-aarch64-linux-gnu and qemu-user."""
    csrc, out = Path("packages/kernels/csrc"), ROOT / "build" / "neon"
    out.mkdir(parents=True, exist_ok=True)
    features = ["-DHYPERVOX_NEON_BF16", "-DHYPERVOX_NEON_DOT"]
    compiler = ["aarch64-linux-gnu-g++", "-std=c++17", "-O3", "-ffp-contract=off", f"-I{csrc}", *features]
    newer = {csrc / "simd/neon_pairs.cpp": "bf16", csrc / "int8/neon_dot.cpp": "dotprod"}
    for source, feature in newer.items():
        session.run(*compiler, f"-march=armv8.2-a+{feature}", "-c", source, "-o", out / f"{feature}.o")
    sources = [csrc.parent / "tests/native/check_tiles.cpp"]
    sources += [csrc / f"{name}.cpp" for name in ("attention", "convolution", "weight_gradient")]
    sources += [path for path in sorted(csrc.glob("*/*.cpp")) if path not in newer and path.stem != "bind"]
    session.run(*compiler, "-static", *sources, *(out / f"{name}.o" for name in newer.values()), "-o", out / "check")
    for processor in ("max", "cortex-a53"):  # With the dot products of int8 and bfloat16, and with neither.
        session.run("qemu-aarch64", "-cpu", processor, out / "check", "neon", "portable")
