"""Run the examples in one package's docstrings, in empty folders: `python -m tools.manual.doctests hypervox-nn`."""

import doctest
import importlib
import os
import sys
import tempfile

from ..api.public_names import exports
from ..workspace import ROOT, Package, packages


def failures(package: Package) -> int:
    count = 0
    for source in package.sources:
        if b">>> " in source.read_bytes():
            module = importlib.import_module(package.module_of(source))
            names = exports(importlib.import_module(package.module)) | vars(module)
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                count += doctest.testmod(module, globs=names, verbose=False).failed
                os.chdir(ROOT)
    return count


if __name__ == "__main__":
    (chosen,) = [package for package in packages() if package.name == sys.argv[1]]
    sys.exit(failures(chosen) > 0)
