"""The packages keep to their layers, and the check that says so finds each kind of breach."""

import subprocess
import sys

import pytest

from tools import layering
from tools.workspace import ROOT, packages, read_pyproject

PROJECT = '[project]\nname = "{}"\nversion = "{}"\nrequires-python = ">=3.10"\ndependencies = {}\n'


def repository(root, code="", version="0.1.0", needs=("hypervox-low~=0.1.0",)):
    """Three packages: `top` has `code`, and declares `low` but not `other`."""
    files = {
        "pyproject.toml": PROJECT.format("hypervox", "0.1.0", []),
        "packages/low/pyproject.toml": PROJECT.format("hypervox-low", "0.1.0", []),
        "packages/low/src/hypervox/low/__init__.py": '__all__ = ["models", "public"]',
        "packages/low/src/hypervox/low/_inner.py": "",
        "packages/low/src/hypervox/low/models/__init__.py": '__all__ = ["Net"]',
        "packages/other/pyproject.toml": PROJECT.format("hypervox-other", "0.1.0", []),
        "packages/other/src/hypervox/other/__init__.py": '__all__ = ["public"]',
        "packages/top/pyproject.toml": PROJECT.format("hypervox-top", version, list(needs)),
        "packages/top/src/hypervox/top/__init__.py": code,
        "packages/top/src/hypervox/top/_tensors.py": "import torch",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_this_repository_keeps_to_its_layers():
    assert layering.faults() == []


def test_mypy_finds_every_package():
    listed = read_pyproject(ROOT)["tool"]["mypy"]["mypy_path"]
    assert {f"packages/{package.folder.name}/src" for package in packages()} <= set(listed)


def test_packages_without_torch_do_not_load_it():
    modules = [package.module for package in packages() if not package.needs_torch]
    assert set(modules) >= {"hypervox.coords", "hypervox.io", "hypervox.quantize"}
    code = f"import sys, {', '.join(modules)}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize(
    "code",
    [
        "from hypervox.low import public",
        "from hypervox.low.models import Net",
        "from hypervox import low\nlow.public.anything, low.models.Net, low.__all__",
        "from ._own import _private",
        "def convert():\n    import torch",
        "def convert():\n    from . import _tensors",
        "if TYPE_CHECKING:\n    import torch",
    ],
)
def test_allowed(tmp_path, code):
    assert layering.faults(repository(tmp_path, code)) == []


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("from hypervox.other import public", "does not declare hypervox-other"),
        ("def late():\n    from hypervox import other", "does not declare hypervox-other"),
        ("from ..other import public", "does not declare hypervox-other"),
        ("from hypervox.low import hidden", "hidden is not in the __all__ of hypervox.low"),
        ("from hypervox.low._inner import public", "_inner is not in the __all__ of hypervox.low"),
        ("from hypervox import low as base\nbase.hidden()", "hidden is not in the __all__ of hypervox.low"),
        ("import hypervox.low\nhypervox.low.models.Hidden", "Hidden is not in the __all__ of hypervox.low.models"),
        ("from ._tensors import convert", "imports torch at import time"),
        ("from torch.utils import data", "imports torch at import time"),
        ("try:\n    import torch\nexcept ImportError:\n    pass", "imports torch at import time"),
    ],
)
def test_refused(tmp_path, code, fault):
    (found,) = layering.faults(repository(tmp_path, code))
    assert found.startswith("packages/top/src/hypervox/top/")
    assert found.endswith(fault)


def test_versions_must_agree(tmp_path):
    assert layering.faults(repository(tmp_path, version="0.1.1", needs=["hypervox-low>=0.1"])) == [
        "hypervox-top has version 0.1.1, but the root has 0.1.0",
        "hypervox-top requires hypervox-low>=0.1, not hypervox-low~=0.1.0",
    ]
