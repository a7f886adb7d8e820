"""The public names change only on purpose, and the reference describes them as they are."""

import difflib
import inspect

import pytest

from tools import public_api, reference


@pytest.mark.parametrize(
    ("path", "generate"),
    [(reference.SNAPSHOT, public_api.snapshot), (reference.PAGE, reference.page)],
    ids=["snapshot", "reference"],
)
def test_generated_file_is_current(path, generate):
    stored, current = path.read_text("utf-8").splitlines(), generate().splitlines()
    changes = "\n".join(difflib.unified_diff(stored, current, path.name, "the code", n=0, lineterm=""))
    assert not changes, f"If you meant this change, run `nox -s api`.\n{changes}"


def test_every_package_is_covered():
    covered = {module.__name__ for module, *_ in public_api.walk()}
    names = ("cli", "coords", "io", "kernels", "nn", "nn.models", "quantize")
    assert covered >= {"MinkowskiEngine", "MinkowskiEngine.utils", *(f"hypervox.{name}" for name in names)}


def test_every_public_class_and_function_has_a_docstring():
    missing = [
        f"{module.__name__}.{name}"
        for module, name, thing, original in public_api.walk()
        if not original and (inspect.isclass(thing) or inspect.isroutine(thing)) and not reference.own_docstring(thing)
    ]
    assert not missing


def test_a_signature_shows_the_kinds_of_its_parameters():
    def marked(a, /, b=1, *, c=int, **rest): ...

    def starred(*values, key=None): ...

    assert public_api.signature(marked, typed=False) == (["a", "/", "b=1", "*", "c=int", "**rest"], "")
    assert public_api.signature(starred, typed=False) == (["*values", "key=None"], "")


def test_docstring_sections_become_markdown():
    docstring = "Add.\n\nArgs:\n    a: One,\n        continued.\n    b: Two.\n\nExample:\n    >>> add(1, 2)\n    3"
    assert list(reference.markdown(docstring)) == [
        "Add.",
        "**Args**",
        "- `a`: One, continued.\n- `b`: Two.",
        "**Example**",
        "```pycon\n>>> add(1, 2)\n3\n```",
    ]
