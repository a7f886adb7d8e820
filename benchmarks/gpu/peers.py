"""The libraries to race against. The real spconv has the import name of ours, so each peer has a folder of its own."""

import lzma
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

from ..common import ROOT

ARCHIVE = ROOT / "peers.tar.xz"  # Only a pack has it.
# Those for which spconv-cu126 2.3.8 has every kernel, by its `cppconstants.COMPILED_CUDA_GEMM_ARCHS`.
SPCONV_ARCHITECTURES = ("sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90")
NEWEST_PYTHON = (3, 13)  # For which it has wheels.
# Its other dependencies are NumPy and SymPy, and copies of those would hide the ones that torch uses.
SUPPORT = ("pccm>=0.4.16", "ccimport>=0.4.4", "fire")
PIP = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]


class Peer(NamedTuple):
    library: str  # Its import name.
    requirements: tuple[str, ...]
    device: str = "cuda"

    @property
    def name(self) -> str:
        return self.requirements[0].replace("==", " ")

    def folder(self, root: Path) -> Path:
        return root / self.name.replace(" ", "-")

    def import_path(self, root: Path) -> list[Path]:
        return [self.folder(root), root / "support"]


SPCONV = Peer("spconv", ("spconv-cu126==2.3.8", "cumm-cu126==0.7.11"))
SPCONV_ON_CPU = Peer("spconv", ("spconv==2.3.8", "cumm==0.7.11"), "cpu")  # Plays the part of the first in a rehearsal.
SPCONV_TRITON = Peer("spconv_triton", ("spconv-triton==1.0.0",))


def choose(root: Path, architecture: str, is_rehearsal: bool, wanted: str | None = None) -> Peer:
    """The real spconv wherever it has a build for the GPU and for this Python, unless the other is `wanted`."""
    is_installed = SPCONV.folder(root).is_dir()
    if wanted == "spconv" and not is_installed:
        raise SystemExit(f"{SPCONV.name} has no wheel for this Python and processor")
    if wanted == "spconv" or (wanted is None and is_installed and architecture in SPCONV_ARCHITECTURES):
        return SPCONV_ON_CPU if is_rehearsal else SPCONV
    return SPCONV_TRITON


def _install_once(folder: Path, *arguments: str) -> None:
    if not folder.is_dir():
        # By way of another folder, so that half an install is never taken for a whole one.
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            subprocess.run([*PIP, "--target", Path(scratch, "new"), *arguments], check=True)
            Path(scratch, "new").rename(folder)


def install(root: Path, python: tuple[int, ...] = sys.version_info[:2]) -> None:
    """Fetch every peer that has a wheel for this version of Python."""
    root.mkdir(parents=True, exist_ok=True)
    _install_once(SPCONV_TRITON.folder(root), "--no-deps", *SPCONV_TRITON.requirements)
    if platform.machine() == "x86_64" and python <= NEWEST_PYTHON:
        wheels = ["--only-binary=:all:", "--python-version={}.{}".format(*python)]
        _install_once(root / "support", *wheels, *SUPPORT)
        for peer in (SPCONV, SPCONV_ON_CPU):
            _install_once(peer.folder(root), "--no-deps", *wheels, *peer.requirements)


def pack(archive: Path, python: tuple[int, ...]) -> None:
    # spconv repeats each kernel for every architecture, far apart in one file. Only a large dictionary finds that.
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 192 * 2**20}]
    with tempfile.TemporaryDirectory() as scratch:
        install(Path(scratch), python)
        with lzma.open(archive, "wb", filters=filters) as stream, tarfile.open(fileobj=stream, mode="w|") as tar:
            tar.add(scratch, ".")


def provide(root: Path) -> None:
    """From the pack's archive, or else from the package index."""
    if ARCHIVE.exists():
        shutil.unpack_archive(ARCHIVE, root)
    else:
        install(root)


if __name__ == "__main__":
    provide(Path(sys.argv[1]))
