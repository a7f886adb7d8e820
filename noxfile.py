"""Development tasks. `nox -l` lists them, and docs/contributing.md describes them.

Two sessions prepare for the rest: `build` compiles the wheels, and `libraries` installs torch and the other
dependencies, which the rest borrow. So a run compiles once and installs torch once.
"""

import sys
import sysconfig
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent))

from tools.workspace import ROOT, packages, third_party_requirements

nox.needs_version = ">=2026.10.20"
nox.options.default_venv_backend = "virtualenv"
nox.options.reuse_venv = "yes"

TORCH = "torch==2.13.0"
SPCONV = (
    "spconv==2.3.8; python_version < '3.14' and sys_platform != 'darwin'"
    " and (platform_machine == 'x86_64' or platform_machine == 'AMD64')"
)
DIST = ROOT / "dist"
PREPARED = ["build", "libraries"]


def group(*names: str) -> list[str]:
    return list(nox.project.dependency_groups(nox.project.load_toml("pyproject.toml"), *names))


def site_packages(environment: Path) -> Path:
    scheme = "nt" if sys.platform == "win32" else "posix_prefix"
    return Path(sysconfig.get_path("purelib", scheme, {"base": environment}))


def borrow_libraries(session: nox.Session) -> None:
    """Put the `libraries` environment at the end of the session's path. What the session installs comes first."""
    own = Path(session.virtualenv.location)
    (site_packages(own) / "libraries.pth").write_text(str(site_packages(own.with_name("libraries"))))


def install_wheels(session: nox.Session, folder: Path = DIST) -> None:
    # `run`, not `install`: `nox -R` skips installs, and would then test the wheels of an earlier run.
    wheels = sorted(folder.glob("*.whl"))
    session.run("python", "-m", "pip", "install", "--no-deps", "--force-reinstall", *wheels, silent=True)


def prepare(session: nox.Session, *requirements: str) -> None:
    borrow_libraries(session)
    if requirements:
        session.install(*requirements)
    install_wheels(session)


@nox.session(allow_parallel=True)
def lint(session: nox.Session) -> None:
    """Check the style, the format and the boundaries between packages."""
    session.install(*group("lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("python", "-m", "tools.layering")


@nox.session(default=False, allow_parallel=True)
def libraries(session: nox.Session) -> None:
    """Install torch and the other dependencies, for the rest to borrow."""
    session.install("--no-compile", TORCH, *third_party_requirements())


@nox.session(default=False, allow_parallel=True)
def build(session: nox.Session) -> None:
    """Build every sdist, and a wheel from each, in dist/."""
    session.install(*group("build", "lint"))
    session.run("python", "-m", "tools.build", "--out", DIST)


@nox.session(requires=["libraries"], allow_parallel=True)
def types(session: nox.Session) -> None:
    """Check the packages' type annotations."""
    borrow_libraries(session)
    session.install(*group("types"))
    session.run("mypy", *(session.posargs or [package.folder / "src" for package in packages()]))


# Never beside another session: threads that wait for a shared core make these tests many times slower.
@nox.session(requires=PREPARED)
def tests(session: nox.Session) -> None:
    """Run the tests, the docstrings' examples and the manual's code, on the wheels."""
    prepare(session, *group("test"))
    session.run("pytest", "-m", "not triton and not install", *session.posargs)


@nox.session(requires=PREPARED, allow_parallel=True)
def install(session: nox.Session) -> None:
    """Install the packages in new environments, in each way that the README gives, and use them."""
    prepare(session, *group("build", "test"))
    session.env["OMP_WAIT_POLICY"] = "passive"  # The demo may share its cores with another session.
    session.run("pytest", "-m", "install", "tests", *session.posargs)


@nox.session(requires=PREPARED, allow_parallel=True)
def triton(session: nox.Session) -> None:
    """Run the Triton kernels in the interpreter, and compile them. No GPU is needed."""
    prepare(session, *group("test"), "triton==3.6.0", "numpy<2.4")  # The interpreter fails on later NumPy.
    session.run("pytest", "-m", "triton", *session.posargs)


@nox.session(default=False, requires=PREPARED)
def demo(session: nox.Session) -> None:
    """Train on a synthetic scene, and label it."""
    prepare(session)
    session.run("hypervox", "demo", *session.posargs)


@nox.session(default=False, requires=PREPARED)
def bench(session: nox.Session) -> None:
    """Measure speed and memory beside the peers."""
    prepare(session, SPCONV)
    session.run("python", "benchmarks/compare.py", *session.posargs)


@nox.session(default=False, requires=PREPARED)
def api(session: nox.Session) -> None:
    """Rewrite docs/api.md and the snapshot of the public names."""
    prepare(session)
    session.run("python", "-m", "tools.reference")


@nox.session(default=False, requires=["build"])
def other_torch(session: nox.Session) -> None:
    """Test the same wheels under another torch: `nox -s other_torch -- VERSION [PYTEST ARGUMENTS]`."""
    version, *arguments = session.posargs or ["2.14.1"]
    session.install("--no-compile", f"torch=={version}", *third_party_requirements(), *group("test"))
    install_wheels(session)
    session.run("pytest", "-m", "not triton and not install", *(arguments or ["packages/kernels", "packages/nn"]))


@nox.session(default=False, requires=["libraries"])
def sanitize(session: nox.Session) -> None:
    """Test both extensions under the address and undefined-behaviour sanitizers. Needs Linux and GCC."""
    borrow_libraries(session)
    session.install(*group("build", "test"))
    wheels = ROOT / "build" / "sanitize"
    compiling = {
        "CXX": "g++",
        "CXXFLAGS": "-O1 -g1 -fno-omit-frame-pointer -fno-sanitize-recover=all "
        "-fsanitize=address,undefined,float-cast-overflow",
        "SKBUILD_CMAKE_BUILD_TYPE": "Sanitize",  # A type with no flags of its own, which is not stripped.
    }
    session.run("python", "-m", "tools.build", "--out", wheels, env=compiling)
    install_wheels(session, wheels)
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
    chosen = session.posargs or ["packages/coords", "packages/kernels"]
    session.run("pytest", "-m", "not triton", "--capture=sys", *chosen, env=running)


@nox.session(default=False, python=False)
def neon(session: nox.Session) -> None:
    """Test the NEON kernels under emulation. Needs Debian's g++-aarch64-linux-gnu and qemu-user."""
    kernels, program = Path("packages/kernels"), ROOT / "build" / "check_tiles"
    csrc = kernels / "csrc"
    sources = [
        kernels / "tests/native/check_tiles.cpp",
        *(csrc / f"{name}.cpp" for name in ("convolution", "weight_gradient")),
        *(csrc / f"simd/{name}.cpp" for name in ("dispatch", "neon", "portable")),
    ]
    program.parent.mkdir(exist_ok=True)
    flags = ["-std=c++17", "-O3", "-ffp-contract=off", "-static", f"-I{csrc}"]
    session.run("aarch64-linux-gnu-g++", *flags, *sources, "-o", program)
    session.run("qemu-aarch64", program, "neon", "portable")
