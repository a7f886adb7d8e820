"""A call or a command line written for any release is still accepted, and means the same. Additions are allowed."""

import ast
import json
import re
from pathlib import Path

import pytest

from tools.api import flags, public_names

RELEASES = sorted(Path(__file__).parent.glob("released/[0-9]*"))
BROKEN = {"hypervox.nn.topology.Groups"}  # Called otherwise on purpose. The changelog has the upgrade step.
every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


class Parameters:
    """A parameter list, parsed from its text."""

    def __init__(self, text):
        parsed = ast.parse(f"def _({text}): ...").body[0].args
        self.by_place = [each.arg for each in parsed.posonlyargs + parsed.args]
        self.by_name = [each.arg for each in parsed.args + parsed.kwonlyargs]
        self.more_by_place, self.more_by_name = bool(parsed.vararg), bool(parsed.kwarg)
        defaults = [None] * (len(self.by_place) - len(parsed.defaults)) + parsed.defaults + parsed.kw_defaults
        names = self.by_place + [each.arg for each in parsed.kwonlyargs]
        self.defaults = {name: value and ast.unparse(value) for name, value in zip(names, defaults, strict=True)}


def keeps_default(name, then, now):
    """0.3.0 marks an argument that was not given by None, in place of a number that was never valid for it."""
    was_a_mark = name in ("kernel_size", "dimension", "D", "num_threads") and then in ("-1", "0")
    return then in (None, now) or (was_a_mark and now == "None")


def accepts_every_call(then, now):
    old, new = Parameters(then), Parameters(now)
    successors = {name: name for name in old.by_name} | dict(zip(old.by_place, new.by_place, strict=False))
    added = new.defaults.keys() - successors.values()
    places_kept = (
        len(new.by_place) == len(old.by_place) if old.more_by_place else len(new.by_place) >= len(old.by_place)
    )
    return (
        places_kept
        and new.more_by_place >= old.more_by_place
        and new.more_by_name >= old.more_by_name
        and all(name in new.by_name and successors[name] == name for name in old.by_name)
        and all(keeps_default(name, value, new.defaults[successors[name]]) for name, value in old.defaults.items())
        and all(new.defaults[name] is not None for name in added)
    )


def released_names(release):
    """Each name's parameters, or None. An alias gets those of its original, and the original's members too."""
    names = {}
    for line in (release / "api.txt").read_text("utf-8").splitlines():
        name, parameters, original = re.fullmatch(r"([\w.]+)(?:\((.*)\)| = (.*))?", line).groups()
        if original:
            below = [known for known in names if f"{known}.".startswith(f"{original}.")]
            names |= {name + known.removeprefix(original): names[known] for known in below}
        else:
            names[name] = parameters
    return names


def api_break(name, then):
    try:
        thing = public_names.find(name)
    except (AttributeError, ImportError):
        return f"{name} is gone"
    now = public_names.signature(thing)
    if then is None or (now is not None and accepts_every_call(then, now)):
        return None
    return f"{name}({then}) is now ({now})"


def flag_breaks(then, now):
    old, new = ({argument["name"]: argument for argument in arguments} for arguments in (then, now))
    commands = {name.rpartition(" ")[0] for name in old}
    wider = {None: ("?", "+", "*"), "?": ("*",), "+": ("*",)}
    for name, was in old.items():
        if name not in new:
            yield f"{name} is gone"
        elif new[name]["nargs"] not in (was["nargs"], *wider.get(was["nargs"], ())):
            yield f"{name} takes another number of values"
        elif was["repeats"] and not new[name]["repeats"]:
            yield f"{name} no longer repeats"
        elif new[name]["choices"] and not (was["choices"] and set(was["choices"]) <= set(new[name]["choices"])):
            yield f"{name} has fewer choices"
    for name, argument in new.items():
        if argument["required"] and name.rpartition(" ")[0] in commands and not old.get(name, {}).get("required"):
            yield f"{name} is now required"


@every_release
def test_released_names_are_called_as_before(release):
    names = released_names(release)
    breaks = [api_break(name, names[name]) for name in names.keys() - BROKEN]
    assert len(breaks) > 500
    assert not any(breaks), "\n".join(filter(None, breaks))


@every_release
def test_released_flags_are_given_as_before(release):
    then = [json.loads(line) for line in (release / "flags.jsonl").read_text("utf-8").splitlines()]
    assert list(flag_breaks(then, flags.arguments())) == []


@pytest.mark.parametrize(
    ("then", "now", "kept"),
    [
        ("a, b=1", "a, b=1, c=2, *, d=3", True),
        ("a, *, b=1", "a=0, c=2, b=1", True),
        ("a, /", "renamed", True),
        ("*args, **kwargs", "*args, key=None, **kwargs", True),
        ("a, b=1", "a", False),
        ("a, b=1", "a, c=1", False),
        ("a, b", "b, a", False),
        ("a, b=1", "a, c=2, b=1", False),
        ("a, b=1", "a, *, b=1", False),
        ("a, b=1", "a, b=2", False),
        ("a, b=1", "a, b", False),
        ("a", "a, /", False),
        ("a", "a, *, b", False),
        ("*, a=1", "", False),
        ("a, *args", "a, b=1, *args", False),
        ("a, *args", "a", False),
        ("a, **kwargs", "a", False),
    ],
)
def test_which_changes_break_a_call(then, now, kept):
    assert accepts_every_call(then, now) == kept


@pytest.mark.parametrize(
    ("change", "breaks"),
    [
        ({"choices": ["a", "b", "c"], "nargs": "+"}, []),
        ({"name": "hypervox run --other"}, ["is gone"]),
        ({"nargs": 0}, ["takes another number of values"]),
        ({"repeats": False}, ["no longer repeats"]),
        ({"choices": ["a"]}, ["has fewer choices"]),
        ({"required": True}, ["is now required"]),
    ],
)
def test_which_changes_break_a_command_line(change, breaks):
    flag = {"name": "hypervox run --mode", "nargs": None, "required": False, "repeats": True, "choices": ["a", "b"]}
    assert list(flag_breaks([flag], [flag | change])) == [f"hypervox run --mode {text}" for text in breaks]
