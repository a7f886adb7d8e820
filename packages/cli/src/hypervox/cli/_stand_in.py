"""`hypervox stand-in`."""

import argparse
import re
import shutil
import tempfile
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from ._options import Subparsers
from ._originals import LIBRARIES, MARK, canonical, clashes, installed

_VERSION = r"(0|[1-9]\d*)(\.(0|[1-9]\d*))*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?"


class _StandIn(NamedTuple):
    name: str
    version: str
    front_end: metadata.Distribution


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "stand-in",
        help="tell pip that MinkowskiEngine, spconv, torchsparse or flex_gemm is installed",
        description="Install a distribution that has only a name and a version, so that a requirement on the original "
        "is met by hypervox. Its version also chooses the generation of the API. `pip uninstall NAME` removes it.",
    )
    parser.add_argument(
        "pins",
        nargs="+",
        metavar="NAME==VERSION",
        help="such as MinkowskiEngine==0.5.4, spconv-cu118==2.3.6 or torchsparse==1.4.0",
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    present = installed()
    wanted: dict[str, _StandIn] = {}
    for stand_in in [_checked(pin, present) for pin in options.pins]:
        if wanted.setdefault(stand_in.name, stand_in).version != stand_in.version:
            raise ValueError(f"{stand_in.name} is given with two versions")
    for stand_in in wanted.values():
        print(f"installed {stand_in.name} {stand_in.version} in {_write(stand_in)}")


def _checked(pin: str, present: dict[str, metadata.Distribution]) -> _StandIn:
    name, separator, version = (part.strip() for part in pin.partition("=="))
    if not separator:
        raise ValueError(f"{pin!r} is not NAME==VERSION: give one exact version, as in MinkowskiEngine==0.5.4")
    library = next((library for library in LIBRARIES if library.goes_by(name)), None)
    if library is None:
        known = ", ".join(each.name + (f", {each.name}-cuNNN" if each.per_cuda else "") for each in LIBRARIES)
        raise ValueError(f"hypervox cannot stand in for {name!r}, only for {known}")
    version, plus, label = version.removesuffix(MARK).partition("+")
    if not re.fullmatch(_VERSION, version, re.ASCII):
        raise ValueError(f"{version!r} is not an exact version, such as 0.5.4 or 2.0.0b0")
    if plus:
        raise ValueError(f"a stand-in is marked {MARK}, so drop {plus + label!r}, here and in your requirements")
    if library.generation(version) is None:
        raise ValueError(f"hypervox has the API of {library.name} {' and '.join(library.generations)}, not {version}")
    if messages := clashes(library.front_end, present):
        raise ValueError(messages[0])
    if library.front_end not in present:
        folder = library.front_end.removeprefix("hypervox-")
        raise ValueError(f"{name} needs {library.front_end}: in a clone, run `pip install ./packages/{folder}` first")
    spelling = library.name + canonical(name).removeprefix(canonical(library.name))
    return _StandIn(spelling, version + MARK, present[library.front_end])


def _write(stand_in: _StandIn) -> Path:
    """Put the metadata beside the front end's, in place of an earlier stand-in's. It needs no pip, which uv lacks."""
    site = Path(str(stand_in.front_end.locate_file("")))
    stem = canonical(stand_in.name).replace("-", "_")
    folder = f"{stem}-{stand_in.version}.dist-info"
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: {stand_in.name}\nVersion: {stand_in.version}\n"
        f"Summary: A stand-in with no code. {stand_in.front_end.name} provides the modules.\n",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: hypervox\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "INSTALLER": "hypervox\n",
        "REQUESTED": "",
    }
    files["RECORD"] = "".join(f"{folder}/{name},,\n" for name in (*files, "RECORD"))
    try:
        with tempfile.TemporaryDirectory(dir=site) as scratch:  # pip must never see half of it.
            draft = Path(scratch, folder)
            draft.mkdir()
            for name, text in files.items():
                (draft / name).write_text(text, "utf-8")
            for earlier in site.glob(f"{stem}-*{MARK}.dist-info"):
                shutil.rmtree(earlier)
            draft.rename(site / folder)
    except OSError as error:
        raise OSError(f"cannot install {stand_in.name} in {site}: {error.strerror}") from error
    return site
