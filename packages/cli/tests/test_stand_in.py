"""`hypervox stand-in`, and what `hypervox doctor` says of it. The install tests try it with pip."""

import functools
import re
from importlib import metadata
from pathlib import Path

import pytest

FRONT_ENDS = ("hypervox-compat", "hypervox-flex-gemm", "hypervox-spconv", "hypervox-torchsparse")


class Site:
    """A folder that stands for the whole environment."""

    def __init__(self, folder):
        self.folder = folder

    def add(self, name, version):
        info = self.folder / f"{name.replace('-', '_')}-{version}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")

    def files(self):
        return {path: path.is_file() and path.read_bytes() for path in self.folder.rglob("*")}


@pytest.fixture
def bare(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("site")
    monkeypatch.setattr(metadata, "distributions", functools.partial(metadata.distributions, path=[str(folder)]))
    return Site(folder)


@pytest.fixture
def site(bare):
    for name in FRONT_ENDS:
        bare.add(name, "0.2.0")
    return bare


@pytest.mark.parametrize(
    ("pin", "name", "version"),
    [
        ("MinkowskiEngine==0.5.4", "MinkowskiEngine", "0.5.4"),
        (" minkowskiengine == 0.4.3+hypervox", "MinkowskiEngine", "0.4.3"),
        ("spconv==2.3.8", "spconv", "2.3.8"),
        ("Spconv_CU118==2.3.6", "spconv-cu118", "2.3.6"),
        ("cumm-cu118==0.4.11", "cumm-cu118", "0.4.11"),
        ("torchsparse==2.0.0b0", "torchsparse", "2.0.0b0"),
        ("flex-gemm==1.0.0", "flex_gemm", "1.0.0"),
    ],
)
def test_a_stand_in_is_metadata_that_lists_all_its_files(site, run, pin, name, version):
    before = site.files()
    assert f"{name} {version}+hypervox" in run("stand-in", pin).out
    (found,) = metadata.distributions(name=name)
    assert (found.name, found.version, found.requires) == (name, f"{version}+hypervox", None)
    listed = {Path(file.locate()) for file in found.files}
    (folder,) = {path.parent for path in listed}
    assert folder.suffix == ".dist-info"
    assert site.files().keys() - before.keys() == {folder, *listed}


def test_a_stand_in_replaces_only_the_earlier_one_of_its_name(site, run):
    run("stand-in", "spconv==2.1.0", "spconv-cu118==2.3.6")
    for _ in range(2):
        run("stand-in", "spconv==2.3.8")
    versions = sorted((found.name, found.version) for found in metadata.distributions() if found.name not in FRONT_ENDS)
    assert versions == [("spconv", "2.3.8+hypervox"), ("spconv-cu118", "2.3.6+hypervox")]


@pytest.mark.parametrize(
    ("pin", "cause"),
    [
        ("MinkowskiEngine", "is not NAME==VERSION"),
        ("MinkowskiEngine>=0.5", "is not NAME==VERSION"),
        ("torch==2.6.0", "cannot stand in for 'torch'"),
        ("torchsparse-cu118==2.1.0", "cannot stand in for"),
        ("spconv==", "not an exact version"),
        ("spconv==2.*", "not an exact version"),
        ("spconv==2.3/../4", "not an exact version"),
        ("torchsparse==2.1.0+torch20cu117", "drop '+torch20cu117'"),
        ("MinkowskiEngine==0.3.3", "API of MinkowskiEngine 0.4 and 0.5, not 0.3.3"),
        ("spconv==1.2.1", "API of spconv 2, not 1.2.1"),
        ("torchsparse==2.10", "not 2.10"),
        ("spconv-cu120==2.3.7", "two versions"),
    ],
)
def test_one_bad_pin_installs_nothing(site, fails, pin, cause):
    before = site.files()
    assert cause in fails("stand-in", "spconv-cu120==2.3.6", pin)
    assert site.files() == before


@pytest.mark.parametrize(
    ("original", "pin"),
    [("MinkowskiEngine", "MinkowskiEngine==0.5.4"), ("spconv-cu120", "spconv==2.3.6"), ("cumm", "spconv==2.3.6")],
)
def test_an_original_is_left_alone_and_the_doctor_warns(site, run, fails, original, pin):
    site.add(original, "0.5.4")
    before = site.files()
    assert f"pip uninstall {original} " in fails("stand-in", pin)
    assert site.files() == before
    assert run("doctor").err.count(f"warning: the original {original} 0.5.4 is installed") == 1


def test_without_the_front_end(bare, run, fails):
    assert "pip install ./packages/torchsparse" in fails("stand-in", "torchsparse==1.4.0")
    bare.add("spconv", "2.3.8")
    printed = run("doctor")
    assert re.search(r"spconv API +hypervox-spconv is not installed\n", printed.out)
    assert "original" not in printed.err


def test_a_folder_that_cannot_be_written_is_named(site, fails, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    before = site.files()
    monkeypatch.setattr(Path, "write_text", refuse)
    assert fails("stand-in", "spconv==2.3.8").endswith(f"cannot install spconv in {site.folder}: Permission denied")
    assert site.files() == before


@pytest.mark.parametrize(
    ("pins", "minkowski", "torchsparse"),
    [
        (["spconv==2.3.8"], "0.5", "2.1"),
        (["MinkowskiEngine==0.4.3", "torchsparse==2.0.0b0"], "0.4", "1.4"),
        (["MinkowskiEngine==0.5.4", "torchsparse==1.4.0"], "0.5", "1.4"),
        (["torchsparse==2.1.0"], "0.5", "2.1"),
    ],
)
def test_the_doctor_shows_the_choice(site, run, pins, minkowski, torchsparse):
    run("stand-in", *pins)
    printed = run("doctor")
    assert re.search(rf"MinkowskiEngine API +{minkowski} ", printed.out)
    assert re.search(rf"torchsparse API +{torchsparse} ", printed.out)
    assert all(f"{pin.replace('==', ' ')}+hypervox" in printed.out for pin in pins)
    assert "original" not in printed.err
