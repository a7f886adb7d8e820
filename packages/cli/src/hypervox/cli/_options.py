"""Options that several commands share, and checks on the files that they name."""

import argparse
import errno
import math
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")


def positive(text: str) -> float:
    return _number(text, float, lambda value: 0 < value < math.inf, "a number above 0")


def non_negative(text: str) -> float:
    return _number(text, float, lambda value: 0 <= value < math.inf, "a number, 0 or more")


def whole(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    wanted = f"a whole number from {least} to {most}"
    return lambda text: _number(text, int, lambda value: least <= value <= most, wanted)


def _number(text: str, parse: Callable[[str], Any], is_valid: Callable[[Any], bool], wanted: str) -> Any:
    try:
        if is_valid(value := parse(text)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}")


def add_running_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("running")
    group.add_argument("--device", help="cpu, cuda or cuda:N (default: cuda if there is one)")
    group.add_argument(
        "--skip-nan",
        action="store_true",
        help="pass over points with a NaN or infinite position, as is always done in an organised cloud",
    )
    group.add_argument("--quiet", action="store_true", help="show no progress bars")


def add_block_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("labelling in blocks")
    group.add_argument(
        "--block-size",
        type=whole(16, 2**24),
        default=512,
        metavar="VOXELS",
        help="the side of a block, which bounds the memory (default: %(default)s)",
    )
    group.add_argument(
        "--overlap",
        type=whole(0, 4096),
        metavar="VOXELS",
        help="context round each block (default: the receptive field, which gives the labels of a single pass)",
    )
    group.add_argument(
        "--scratch", type=folder, metavar="FOLDER", help="where points wait on disk (default: the temporary folder)"
    )


def folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {text}")
    return Path(text)


def check_inputs(paths: Iterable[Path]) -> None:
    for path in paths:
        path.open("rb").close()


def check_outputs(paths: Sequence[Path], inputs: Iterable[Path], suffixes: Sequence[str] = ()) -> None:
    """Refuse, before the work, what could not be written after it or would destroy an input."""
    taken = {path.resolve(): "is also an input" for path in inputs}
    for path in paths:
        if suffixes and path.suffix.lower() not in suffixes:
            raise ValueError(f"{path}: cannot write this format; the name must end in {', '.join(suffixes)}")
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, "is a folder, not a file", str(path))
        if not path.parent.is_dir():
            raise FileNotFoundError(errno.ENOENT, f"there is no folder {path.parent}", str(path))
        if not os.access(path.resolve().parent, os.W_OK):
            raise PermissionError(errno.EACCES, "its folder cannot be written to", str(path))
        if path.resolve() in taken:
            raise ValueError(f"{path} {taken[path.resolve()]}; write to another name")
        taken[path.resolve()] = "would be written twice"


def add_destination(parser: argparse.ArgumentParser, help: str) -> None:
    """The output of a command with one input, which may simply follow it."""
    # With nargs="?", argparse would not take it after an option.
    parser.add_argument("destination", type=Path, metavar="OUT", help=help).required = False
    parser.add_argument("--out", type=Path, help="the same, as an option")


def destination_of(options: argparse.Namespace) -> Path:
    if (options.out is None) == (options.destination is None):
        raise ValueError("name one output, either after the input or with --out")
    return options.out or options.destination
