"""Check how the packages' modules depend on one another and on torch, without importing any of them.

- `boundaries`: a package imports only the siblings that it declares, and only the names in their `__all__`. One that
  does not depend on torch does not load it.
- `circles`: no modules of a package import one another in a circle.
- `torch_internals`: only `hypervox.kernels.internals` spells a private name of torch.
- `versions`: all share one version and one range of Python, and accept siblings of the same minor version.
"""

from pathlib import Path

from ..workspace import ROOT, packages
from . import boundaries, circles, torch_internals, versions
from .sources import read_sources


def faults(root: Path = ROOT) -> list[str]:
    """A line for each breach, in the repository at `root`."""
    parsed = [(package, read_sources(package, root)) for package in packages(root)]
    found = [fault for check in (boundaries, circles, torch_internals) for fault in check.faults(parsed)]
    return list(dict.fromkeys([*found, *versions.faults(root)]))
