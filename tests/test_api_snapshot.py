"""The public names change only on purpose, and each is documented."""

import inspect
import subprocess
import sys

from tools.api import public_names
from tools.workspace import ROOT, packages


def has_docstring(thing):
    """Whether one was written for this very object: not a base's, nor the signature that a dataclass puts there."""
    if not inspect.isclass(thing):
        return bool(thing.__doc__)
    text = vars(thing).get("__doc__")
    return bool(text) and not text.startswith((f"{thing.__qualname__}(", "An enumeration."))


def test_the_snapshot_is_current():
    command = [sys.executable, "-m", "tools.api.snapshot", "--check"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, f"If you meant this change, run `nox -s api`.\n{result.stderr}"


def test_every_package_has_public_names():
    assert [package.name for package, entries in zip(packages(), public_names.walk(), strict=True) if not entries] == []


def test_every_public_class_and_function_has_a_docstring():
    missing = [
        name
        for entries in public_names.walk()
        for name, thing, original in entries
        if not original and (inspect.isclass(thing) or inspect.isroutine(thing)) and not has_docstring(thing)
    ]
    assert missing == []


def test_a_signature_shows_the_kinds_of_its_parameters():
    def marked(a, /, b=1, *, c=int, **rest): ...

    def starred(*values, key=None): ...

    assert public_names.signature(marked) == "a, /, b=1, *, c=int, **rest"
    assert public_names.signature(starred) == "*values, key=None"
