"""Every way of installing hypervox, tried in a new environment outside the checkout.

The commands are read from the manual. Torch is linked in from the running environment, not installed again.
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

PLACEHOLDER = "file:///path/to/hypervox"
PACKAGES = {package.name: package for package in packages()}
USES = Path(__file__).parent / "data" / "uses"
# Where only the packaging is under test, the C++ is compiled without optimisation, which is quicker.
UNOPTIMISED = {"SKBUILD_CMAKE_BUILD_TYPE": "Unoptimised"}


def run(*command, cwd, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=inherited | variables, capture_output=True, text=True, timeout=1800)
    assert result.returncode == 0, f"{shlex.join(map(str, command))}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def documented(page, pattern):
    """The arguments of the one `pip install` line on `page` that matches `pattern`."""
    lines = re.findall(r"^pip install (.*?)(?: +# .*)?$", (ROOT / page).read_text("utf-8"), re.MULTILINE)
    (line,) = {line for line in lines if re.fullmatch(pattern, line)}
    return shlex.split(line)


def needs(name):
    """A package, and all the packages below it."""
    return {name}.union(*(needs(sibling.name) for sibling in PACKAGES[name].siblings))


class Environment:
    def __init__(self, folder):
        venv.create(folder / "venv", symlinks=True)
        self.bin, self.cwd = folder / "venv" / "bin", folder / "work"
        self.cwd.mkdir()
        self.site = Path(self.python("-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())

    def python(self, *arguments):
        return run(self.bin / "python", *arguments, cwd=self.cwd)

    def pip(self, *arguments, cwd=None, **variables):
        return run(sys.executable, "-m", "pip", "--python", self.bin / "python", *arguments, cwd=cwd, **variables)

    def install(self, *arguments, cwd=None, **variables):
        self.pip("install", "--no-compile", *arguments, cwd=cwd or self.cwd, **variables)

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
        self.python(USES / f"use_{name.removeprefix('hypervox-')}.py")

    def use_everything(self):
        assert self.installed() >= {"hypervox", *PACKAGES}
        self.pip("check")
        self.python(USES / "use_compat.py")

    def run_demo(self):
        assert "synthetic" in run(self.bin / "hypervox", "demo", cwd=self.cwd).lower()
        written = {path.suffix for path in self.cwd.rglob("*.*") if path.stat().st_size}
        assert ".png" in written
        assert written & {".las", ".laz", ".ply"}


@pytest.fixture
def environment(tmp_path):
    yield Environment(tmp_path)
    shutil.rmtree(tmp_path / "venv")


@pytest.fixture(scope="module")
def wheels():
    """The wheel of each distribution, rebuilt if its source has changed."""
    from tools.build import build_all  # Other runs collect this file without the build tools.

    return {canonicalize_name(wheel.name.partition("-")[0]): wheel for wheel in build_all(ROOT / "dist")}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A git repository of the working tree, with stale extensions lying in its source folders."""
    folder = tmp_path_factory.mktemp("clone") / "hypervox"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".?*_cache", ".git", ".nox", ".venv", "build", "dist"))
    for name in ("coords", "kernels"):
        (folder / "packages" / name / "src" / "hypervox" / name / "_native.stale.so").write_text("stale")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Working tree"]):
        run("git", *command, cwd=folder)
    return folder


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
    for name in ("coords", "kernels"):
        shutil.copytree(clone / "packages" / name, tmp_path / name)
        run(sys.executable, "-m", "build", "--sdist", "--no-isolation", cwd=tmp_path / name)
        with tarfile.open(*tmp_path.glob(f"{name}/dist/*.tar.gz")) as sdist:
            assert [file for file in sdist.getnames() if file.endswith(".so")] == []


def test_a_wheel_is_rebuilt_only_when_its_source_changes(clone, tmp_path):
    from tools.build import build_wheel

    package = shutil.copytree(clone / "packages" / "quantize", tmp_path / "quantize")
    built = build_wheel(package, tmp_path / "dist").stat().st_mtime_ns
    assert build_wheel(package, tmp_path / "dist").stat().st_mtime_ns == built
    (package / "src/hypervox/quantize/__init__.py").write_text("changed = True")
    with zipfile.ZipFile(build_wheel(package, tmp_path / "dist")) as wheel:
        assert wheel.read("hypervox/quantize/__init__.py") == b"changed = True"


def test_the_built_root_names_its_packages_by_version(wheels):
    (root,) = importlib.metadata.distributions(path=[str(wheels["hypervox"])])
    version = read_project(ROOT)["version"]
    assert {line for line in root.requires if "; extra" not in line} == {f"{name}=={version}" for name in PACKAGES}


def test_an_installer_that_asks_only_for_metadata_sees_the_packages(clone, tmp_path):
    from build import ProjectBuilder

    root = importlib.metadata.Distribution.at(ProjectBuilder(clone).metadata_path(tmp_path))
    paths = {f"{name} @ {(clone / 'packages' / package.folder.name).as_uri()}" for name, package in PACKAGES.items()}
    assert {line for line in root.requires if "; extra" not in line} == paths


@pytest.mark.skipif(not shutil.which("readelf"), reason="needs binutils")
@pytest.mark.parametrize("name", ["hypervox-coords", "hypervox-kernels"])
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
    environment.install(*ROOT.glob(*documented("docs/install.md", r"dist/.*")))
    environment.use_everything()
    environment.run_demo()


def test_everything_from_a_git_url_with_the_extra(environment, clone):
    environment.lend("torch")
    (requirement,) = documented("docs/install.md", r'"hypervox\[events\] @ git\+.*')
    environment.install(requirement.replace(PLACEHOLDER, clone.as_uri()))
    environment.use_everything()
    environment.python("-c", "import aedat, evt3")
    environment.run_demo()


def test_everything_from_a_clone(environment, clone):
    environment.lend("torch")
    environment.install(*documented("README.md", r"\."), cwd=clone, **UNOPTIMISED)
    environment.use_everything()
    assert not list(environment.site.glob("hypervox/*/*.stale.so"))
    assert "aedat" not in environment.installed()


def test_quantization_alone_from_a_clone(environment, clone):
    environment.install(*documented("README.md", r"\S*packages/coords \S*packages/quantize"), cwd=clone, **UNOPTIMISED)
    environment.use("hypervox-quantize")


def test_another_project_that_depends_on_one_package(environment, clone, tmp_path):
    (dependencies,) = re.findall(r"^dependencies = \[.*?^\]", (ROOT / "README.md").read_text("utf-8"), re.M | re.S)
    project = tmp_path / "project"
    project.mkdir()
    (project / "pyproject.toml").write_text(
        '[project]\nname = "downstream"\nversion = "1"\n' + dependencies.replace(PLACEHOLDER, clone.as_uri())
    )
    environment.install(project, **UNOPTIMISED)
    environment.use("hypervox-quantize")
