"""The packages keep to their layers, and the check that says so finds each kind of breach."""

import re
import subprocess
import sys

import pytest

from tools import layering
from tools.workspace import ROOT, packages, read_pyproject

PROJECT = '[project]\nname = "{}"\nversion = "{}"\nrequires-python = ">=3.10"\ndependencies = {}\n'


def repository(root, code="", version="0.1.0", needs=("hypervox-low~=0.1.0",), modules=None):
    """Three packages: `top` has `code` and any further `modules`, and declares `low` but not `other`."""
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
    files |= {f"packages/top/src/hypervox/{name}": text for name, text in (modules or {}).items()}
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


def circles(root, code, modules):
    """Each circle among the modules of `top`, as the set of their names there."""
    found = layering.faults(repository(root, code, modules={f"top/{name}": text for name, text in modules.items()}))
    assert all("a circle of imports" in fault for fault in found)
    return [{name or "__init__" for name in re.findall(r"hypervox\.top\.?([\w.]*):", fault)} for fault in found]


@pytest.mark.parametrize(
    "back",
    [
        "from .a import thing",
        "from . import a",
        "import hypervox.top.a",
        "def late():\n    from .a import thing",
        "if TYPE_CHECKING:\n    from .a import Thing",
        "importlib.import_module('.a', __package__)",
    ],
)
def test_a_circle_is_found_wherever_its_import_stands(tmp_path, back):
    modules = {"a.py": "from . import b", "b.py": "from .c import other", "c.py": back}
    assert circles(tmp_path, "from .a import thing", modules) == [{"a", "b", "c"}]


@pytest.mark.parametrize(
    ("back", "expected"),
    [
        ("from . import b", []),
        ("from . import _native", []),
        ("from .sort import sort", []),
        ("from . import sort", [{"__init__", "a"}]),  # The function, which has taken its module's name.
        ("from . import VERSION", [{"__init__", "a"}]),
        ("from hypervox import top", [{"__init__", "a"}]),
    ],
)
def test_a_module_may_take_a_sibling_through_its_package_and_nothing_else(tmp_path, back, expected):
    modules = {"a.py": back, "b.py": "", "sort.py": "", "_native.pyi": ""}
    assert circles(tmp_path, "from .sort import sort\nfrom .a import thing\nVERSION = 1", modules) == expected


def test_entering_a_folder_runs_its_init(tmp_path):
    modules = {"a.py": "from .sub.leaf import thing", "sub/leaf.py": "", "sub/user.py": "from .. import a"}
    assert circles(tmp_path, "", modules | {"sub/__init__.py": ""}) == []
    assert circles(tmp_path, "", modules | {"sub/__init__.py": "from . import user"}) == [{"a", "sub", "sub.user"}]


def test_every_circle_is_listed(tmp_path):
    modules = {f"{name}.py": f"from . import {other}" for name, other in ("ab", "ba", "cd", "dc")}
    assert sorted(map(sorted, circles(tmp_path, "", modules))) == [["a", "b"], ["c", "d"]]


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("import torch\ntorch._C._is_alias_of(a, b)", "torch._C"),
        ("from torch.utils import _pytree as trees", "torch.utils._pytree"),
        ("from torch.utils._pytree import tree_map", "torch.utils._pytree"),
        ("from torch import nn\nnn.modules.batchnorm._BatchNorm", "torch.nn.modules.batchnorm._BatchNorm"),
        ("sys.modules.get('torch._dynamo')", "torch._dynamo"),
        ("tensor._version", "_version"),
        ("module._forward_hooks = {}", "_forward_hooks"),
        ("getattr(tensor, '_base', None)", "_base"),
        ("vars(module)['_modules']", "_modules"),
        ("operator._schema.name", "_schema"),
        ("class Layer(Module):\n    def _apply(self, change): ...", "_apply"),
    ],
)
def test_only_one_module_spells_private_names_of_torch(tmp_path, code, name):
    modules = {"top/user.py": code, "kernels/internals.py": code}
    (found,) = layering.faults(repository(tmp_path, needs=["torch"], modules=modules))
    assert found.startswith("packages/top/src/hypervox/top/user.py:")
    assert f": {name} is private to torch" in found


@pytest.mark.parametrize(
    "code",
    [
        "import torch\ntorch.__version__, torch.Tensor.__torch_function__, torch.Tensor.add_",
        "class Own(Base):\n    def _step(self):\n        self._count = self._step()\nOwn()._count",
        "record._replace(x=1)",
        "'Prose may speak of torch._C.'",
    ],
)
def test_other_underscores_are_not_private_names_of_torch(tmp_path, code):
    assert layering.faults(repository(tmp_path, code, needs=["torch"])) == []
