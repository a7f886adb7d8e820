"""Every way of installing hypervox, tried in a new environment outside the checkout.

The commands are read from the manual, and run by the pip that `python3 -m venv` brings. The other libraries that
the packages need are installed, but torch is linked in from the running environment.
"""

import importlib.metadata
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import venv
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tools.workspace import ROOT, packages, read_project

pytestmark = [pytest.mark.install, pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")]

PLACEHOLDER = "file://localhost/path/to/hypervox"
PACKAGES = {package.name: package for package in packages()}
DEFAULT = {name for name, package in PACKAGES.items() if not package.is_extra}
COMPILED = [package for package in packages() if (package.folder / "CMakeLists.txt").exists()]
USES = Path(__file__).parent / "data" / "uses"
READY_MADE = """cmake_minimum_required(VERSION 3.18)
project(ready_made LANGUAGES NONE)
install(FILES "{}" DESTINATION "{}")
"""


def run(*command, cwd):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=inherited, capture_output=True, text=True, timeout=1800)
    assert result.returncode == 0, f"{shlex.join(map(str, command))}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def documented(page, pattern, command="pip install"):
    """The arguments of the one line on `page` that has `command`, and then matches `pattern`."""
    lines = re.findall(rf"^{command} (.*?)(?: +# .*)?$", (ROOT / page).read_text("utf-8"), re.MULTILINE)
    (line,) = {line for line in lines if re.fullmatch(pattern, line)}
    return shlex.split(line)


def at(clone, text):
    return text.replace(PLACEHOLDER, clone.as_uri().replace("file://", "file://localhost"))


def needs(name):
    """A package, and all the packages below it."""
    return {name}.union(*(needs(sibling.name) for sibling in PACKAGES[name].siblings))


def program(name):
    return USES / f"use_{name.removeprefix('hypervox-').replace('-', '_')}.py"


class Environment:
    def __init__(self, folder, installer):
        self.installer = installer
        venv.create(folder / "venv", symlinks=True)
        self.bin, self.cwd = folder / "venv" / "bin", folder / "work"
        self.cwd.mkdir()
        self.site = Path(self.python("-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())

    def python(self, *arguments):
        return run(self.bin / "python", *arguments, cwd=self.cwd)

    def hypervox(self, *arguments):
        return run(self.bin / "hypervox", *arguments, cwd=self.cwd)

    def pip(self, *arguments, cwd=None):
        return run(self.installer, "--python", self.bin / "python", *arguments, cwd=cwd or self.cwd)

    def install(self, *arguments, cwd=None):
        self.pip("install", "--no-compile", *arguments, cwd=cwd)

    def lend(self, name, extras=()):
        """Link in an installed distribution and its dependencies."""
        distribution = importlib.metadata.distribution(name)
        for top in {path.parts[0] for path in distribution.files} - {"..", "__pycache__"}:
            if not (self.site / top).exists():
                (self.site / top).symlink_to(distribution.locate_file(top))
        for needed in map(Requirement, distribution.requires or []):
            if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
                self.lend(needed.name, needed.extras)

    def installed(self):
        return {canonicalize_name(found.name) for found in importlib.metadata.distributions(path=[str(self.site)])}

    def use(self, name):
        """Check that exactly `name` and the packages below it are here, and that it works."""
        installed = self.installed()
        assert installed & PACKAGES.keys() == needs(name)
        assert ("torch" in installed) == PACKAGES[name].needs_torch
        self.python(program(name))

    def use_everything(self, extras=()):
        assert self.installed() & {"hypervox", *PACKAGES} == {"hypervox", *DEFAULT, *extras}
        self.pip("check")
        for name in ("hypervox-compat", "hypervox-cli", *extras):
            self.python(program(name))

    def run_demo(self):
        assert "synthetic" in self.hypervox("demo").lower()
        written = {path.suffix for path in self.cwd.rglob("*.*") if path.stat().st_size}
        assert ".png" in written
        assert written & {".las", ".laz", ".ply"}


@pytest.fixture(scope="module")
def installer(tmp_path_factory):
    """The pip that comes with Python, which is older than the one that runs the tests."""
    folder = tmp_path_factory.mktemp("installer")
    venv.create(folder, symlinks=True, with_pip=True)
    return folder / "bin" / "pip"


@pytest.fixture
def environment(tmp_path, installer):
    yield Environment(tmp_path, installer)
    shutil.rmtree(tmp_path / "venv")


@pytest.fixture(scope="module")
def wheels():
    """The wheel of each distribution, rebuilt if its source has changed."""
    from tools.building.wheels import build_all  # Other runs collect this file without the build tools.

    return {canonicalize_name(wheel.name.partition("-")[0]): wheel for wheel in build_all(ROOT / "dist")}


@pytest.fixture(scope="module")
def clone(tmp_path_factory, wheels):
    """A git repository of the working tree, with stale extensions lying in its source folders.

    Its CMake projects install the extensions that were compiled from the sdists, and so compile nothing again.
    """
    folder = tmp_path_factory.mktemp("clone") / "hypervox"
    for name in ("packages", "tools"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "*.so"))
    for path in filter(Path.is_file, ROOT.glob("*")):
        if path.name != ".git":
            shutil.copy(path, folder)
    for package in COMPILED:
        copy, place = folder / "packages" / package.folder.name, package.module.replace(".", "/")
        with zipfile.ZipFile(wheels[package.name]) as wheel:
            (extension,) = [wheel.extract(file, folder.parent) for file in wheel.namelist() if file.endswith(".so")]
        (copy / "CMakeLists.txt").write_text(READY_MADE.format(extension, place))
        (copy / "src" / place / "_native.stale.so").write_text("stale")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Working tree"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.mark.parametrize("name", PACKAGES)
def test_the_manual_lists_what_a_package_needs(name):
    page = (ROOT / "docs" / "install.md").read_text("utf-8")
    (listed,) = re.findall(rf"^\| `{PACKAGES[name].folder.name}` \|[^|]+\|([^|]*)\| (?:yes|no) \|$", page, re.MULTILINE)
    assert {f"hypervox-{below}" for below in re.findall(r"\w+", listed)} == needs(name) - {name}


def test_archives_hold_what_they_should(wheels):
    for name, package in PACKAGES.items():
        folder = package.module.replace(".", "/")
        with zipfile.ZipFile(wheels[name]) as wheel:
            files = wheel.namelist()
        compiled = {file for file in files if file.endswith(".so")}
        sources = {path.relative_to(package.folder / "src").as_posix() for path in package.sources}
        assert {file for file in files if file.endswith(".py")} == sources
        assert len(files) == len(set(files))
        assert len(compiled) == (package.folder / "CMakeLists.txt").exists()
        assert f"{folder}/py.typed" in files
        assert any(file.endswith("/LICENSE") for file in files)


def test_a_stale_extension_stays_out_of_the_sdist_even_without_git(clone, tmp_path):
    for name in (package.folder.name for package in COMPILED):
        shutil.copytree(clone / "packages" / name, tmp_path / name)
        run(sys.executable, "-m", "build", "--sdist", "--no-isolation", cwd=tmp_path / name)
        with tarfile.open(*tmp_path.glob(f"{name}/dist/*.tar.gz")) as sdist:
            assert [file for file in sdist.getnames() if file.endswith(".so")] == []


def test_a_wheel_is_rebuilt_only_when_its_source_changes(clone, tmp_path):
    from tools.building.wheels import build_wheel

    package = shutil.copytree(clone / "packages" / "quantize", tmp_path / "quantize")
    built = build_wheel(package, tmp_path / "dist").stat().st_mtime_ns
    assert build_wheel(package, tmp_path / "dist").stat().st_mtime_ns == built
    (package / "src/hypervox/quantize/__init__.py").write_text("changed = True")
    with zipfile.ZipFile(build_wheel(package, tmp_path / "dist")) as wheel:
        assert wheel.read("hypervox/quantize/__init__.py") == b"changed = True"


def test_the_built_root_names_its_packages_by_version(wheels):
    (root,) = importlib.metadata.distributions(path=[str(wheels["hypervox"])])
    version = read_project(ROOT)["version"]
    assert {line for line in root.requires if "; extra" not in line} == {f"{name}=={version}" for name in DEFAULT}
    for name in PACKAGES.keys() - DEFAULT:
        assert Requirement(f"{name}=={version}; extra == '{PACKAGES[name].folder.name}'") in map(
            Requirement, root.requires
        )


def test_an_installer_that_asks_only_for_metadata_sees_the_packages(clone, tmp_path):
    from build import ProjectBuilder

    root = importlib.metadata.Distribution.at(ProjectBuilder(clone).metadata_path(tmp_path))
    paths = {f"{name} @ {(clone / 'packages' / PACKAGES[name].folder.name).as_uri()}" for name in DEFAULT}
    assert {line for line in root.requires if "; extra" not in line} == paths


@pytest.mark.skipif(not shutil.which("readelf"), reason="needs binutils")
@pytest.mark.parametrize("name", [package.name for package in COMPILED])
def test_extensions_link_neither_torch_nor_openmp(name, wheels, tmp_path):
    shutil.unpack_archive(wheels[name], tmp_path, "zip")
    (extension,) = tmp_path.rglob("*.so")
    linked = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", extension, cwd=tmp_path))
    assert linked
    assert [library for library in linked if re.search("torch|c10|omp|cuda", library)] == []


def test_quantize_and_then_io_without_torch(environment, wheels):
    for name in ("hypervox-coords", "hypervox-quantize", "hypervox-io"):
        environment.install(wheels[name])
        environment.use(name)


@pytest.mark.parametrize("name", [name for name, package in PACKAGES.items() if package.needs_torch])
def test_a_package_with_only_what_it_depends_on(name, environment, wheels):
    environment.lend("torch")
    environment.install(*(wheels[needed] for needed in needs(name)))
    environment.use(name)


@pytest.mark.usefixtures("wheels")
def test_everything_from_wheels(environment):
    environment.lend("torch")
    environment.install(*ROOT.glob(*documented("docs/install.md", r"dist/\*.*")))
    environment.use_everything()
    environment.run_demo()


def test_everything_from_a_git_url_with_the_extras(environment, clone):
    environment.lend("torch")
    (requirement,) = documented("docs/install.md", r'"hypervox\[events.*\] @ git\+.*')
    environment.install(at(clone, requirement))
    environment.use_everything(extras=sorted(PACKAGES.keys() - DEFAULT))
    environment.python("-c", "import aedat")


def test_everything_from_a_clone(environment, clone):
    environment.lend("torch")
    environment.install(*documented("README.md", r"\."), cwd=clone)
    environment.use_everything()
    assert not list(environment.site.glob("hypervox/*/*.stale.so"))
    assert "aedat" not in environment.installed()


def test_quantization_alone_from_a_clone(environment, clone):
    environment.install(*documented("README.md", r"\S*packages/coords \S*packages/quantize"), cwd=clone)
    environment.use("hypervox-quantize")


def test_another_project_that_depends_on_one_package(environment, clone, tmp_path):
    (dependencies,) = re.findall(r"^dependencies = \[.*?^\]", (ROOT / "README.md").read_text("utf-8"), re.M | re.S)
    project = tmp_path / "project"
    project.mkdir()
    (project / "pyproject.toml").write_text('[project]\nname = "downstream"\nversion = "1"\n' + at(clone, dependencies))
    environment.install(project)
    environment.use("hypervox-quantize")


@pytest.mark.usefixtures("wheels")
def test_stand_ins_meet_pinned_requirements_and_choose_the_generation(environment):
    environment.lend("torch")
    for pattern in (r"dist/\*.*", r"dist/extras/.*"):
        environment.install(*ROOT.glob(*documented("docs/install.md", pattern)))
    rounds = [
        (documented("docs/install.md", ".*", "hypervox stand-in"), ["compat", "spconv", "torchsparse_1_4"]),
        (["MinkowskiEngine==0.4.3", "spconv==2.3.8", "torchsparse==2.1.0"], ["compat_0_4", "torchsparse"]),
        (["flex_gemm==1.0.0"], ["flex_gemm"]),
    ]
    before = environment.installed()
    for pins, programs in rounds:
        environment.hypervox("stand-in", *pins)
        (environment.cwd / "requirements.txt").write_text("\n".join(pins))
        environment.install("--no-index", *documented("docs/install.md", "-r .*"))  # On failure, build no original.
        assert {f"{pin}+hypervox" for pin in pins} <= set(environment.pip("freeze").splitlines())
        for name in programs:
            environment.python(program(name))
    environment.pip("check")
    environment.pip("uninstall", "--yes", *(environment.installed() - before))
    assert environment.installed() == before
    environment.python(program("compat"))
