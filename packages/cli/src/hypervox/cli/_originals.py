"""The libraries whose programs hypervox runs, and what is installed under their names."""

import re
from dataclasses import dataclass
from importlib import metadata

MARK = "+hypervox"  # Ends the version of a stand-in.


@dataclass(frozen=True)
class Library:
    name: str
    front_end: str  # Our distribution, which provides the library's modules.
    # Each generation of the API, oldest first, with a pattern for the "MAJOR.MINOR" of its versions.
    generations: dict[str, str]
    per_cuda: bool = False  # Whether it is also published as NAME-cu118 and so on.

    def goes_by(self, name: str) -> bool:
        return bool(re.fullmatch(canonical(self.name) + (r"(-cu\d+)?" if self.per_cuda else ""), canonical(name)))

    def generation(self, version: str) -> str | None:
        """The generation that a version belongs to, if hypervox has it."""
        major, minor, *_ = [*re.findall(r"\d+", version.partition("+")[0]), "0", "0"]
        return next((name for name, known in self.generations.items() if re.fullmatch(known, f"{major}.{minor}")), None)


MINKOWSKI = Library("MinkowskiEngine", "hypervox-compat", {"0.4": r"0\.4", "0.5": r"0\.5"})
SPCONV = Library("spconv", "hypervox-spconv", {"2": r"2\.\d+"}, per_cuda=True)
TORCHSPARSE = Library("torchsparse", "hypervox-torchsparse", {"1.4": r"1\.\d+|2\.0", "2.1": r"2\.1"})
FLEX_GEMM = Library("flex_gemm", "hypervox-flex-gemm", {"1": r"[01]\.\d+"})
CUMM = Library("cumm", "hypervox-spconv", {"0": r"0\.\d+"}, per_cuda=True)  # spconv's base, which frozen lists pin too.
LIBRARIES = (MINKOWSKI, SPCONV, TORCHSPARSE, FLEX_GEMM, CUMM)


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def installed() -> dict[str, metadata.Distribution]:
    """Every distribution by its canonical name. Of two with one name, the first on the path counts."""
    return {canonical(found.metadata["Name"] or ""): found for found in reversed(list(metadata.distributions()))}


def clashes(front_end: str, present: dict[str, metadata.Distribution]) -> list[str]:
    """A message for each original that is installed and has the same modules as `front_end`."""
    return [
        f"the original {found.name} {found.version} is installed, and has the same modules as {front_end}: "
        f"run `pip uninstall {found.name} {front_end}`, and then install {front_end} again"
        for name, found in present.items()
        if any(library.front_end == front_end and library.goes_by(name) for library in LIBRARIES)
        and not found.version.endswith(MARK)
    ]
