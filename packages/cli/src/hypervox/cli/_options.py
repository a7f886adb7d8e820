"""Options that several commands share."""

import argparse
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from hypervox import segment

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
# What `ArgumentParser.add_subparsers` returns, for which argparse has no public name.
Subparsers: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
_Number = TypeVar("_Number", int, float)


def positive(text: str) -> float:
    return _number(text, float, lambda value: 0 < value < math.inf, "a number above 0")


def non_negative(text: str) -> float:
    return _number(text, float, lambda value: 0 <= value < math.inf, "a number, 0 or more")


def whole(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    wanted = f"a whole number from {least} to {most}"
    return lambda text: _number(text, int, lambda value: least <= value <= most, wanted)


def _number(text: str, parse: Callable[[str], _Number], is_valid: Callable[[_Number], bool], wanted: str) -> _Number:
    try:
        if is_valid(value := parse(text)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}")


def add_running_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("running")
    group.add_argument("--device", help="cpu, cuda or cuda:N (default: cuda if there is one)")
    group.add_argument("--unit", help="of scans with no CRS: m, cm, mm, ft, us-ft, or a length in metres")
    add_columns(group)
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
        help="a block takes at most the memory of a square of this side (default: %(default)s)",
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


def codes(text: str) -> tuple[int, ...]:
    try:
        return tuple(dict.fromkeys(int(code) for code in text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be whole numbers, such as 9,17, not {text!r}") from None


def add_columns(parser: Any) -> None:
    parser.add_argument(
        "--columns",
        type=lambda text: int(text) if text.isdecimal() else [name.strip() for name in text.split(",")],
        metavar="N|NAME,...",
        help="the number or the names of the columns of a .bin, or of another file with no header",
    )


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace outputs that exist already")


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a checkpoint of `hypervox train`, or aerial for the starter")


def add_model_and_scans(parser: argparse.ArgumentParser, scans: str) -> None:
    parser.set_defaults(memory_advice="lower --block-size")
    add_model(parser)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help=f"{scans} in any point format, or folders")
    parser.add_argument(
        "--views", type=whole(1, 8), default=1, metavar="N", help="turned views to average (default: %(default)s)"
    )
    parser.add_argument(
        "--join",
        choices=("auto", "always", "never"),
        default="auto",
        help="whether the scans lend each other context (default: auto, where they adjoin)",
    )
    parser.add_argument(
        "--precision",
        type=str.lower,
        choices=("float32", "int8"),
        default="float32",
        help="int8 runs the network faster, and changes a few labels (default: %(default)s)",
    )


def labeller_of(options: argparse.Namespace) -> "segment.Labeller":
    chosen = {name: getattr(options, name) for name in ("views", "join", "precision")}
    return segment.Labeller(options.model, **chosen, **running_of(options))


def scans_of(paths: Sequence[Path], options: argparse.Namespace) -> list[segment.Scan]:
    return segment.find_scans(paths, unit=options.unit, columns=options.columns, skip_nan=options.skip_nan)


def running_of(options: argparse.Namespace) -> dict[str, Any]:
    """The keywords that `segment.train` and `segment.Labeller` share."""
    names = ("device", "block_size", "overlap", "scratch")
    return {"progress": not options.quiet, **{name: getattr(options, name) for name in names}}


def add_destination(parser: argparse.ArgumentParser, help: str) -> None:
    """The output of a command with one input, which may simply follow it."""
    # With nargs="?", argparse would not take it after an option.
    parser.add_argument("destination", type=Path, metavar="OUT", help=help).required = False
    parser.add_argument("--out", type=Path, help="the same, as an option")
    add_overwrite(parser)


def destination_of(options: argparse.Namespace) -> Path:
    if (options.out is None) == (options.destination is None):
        raise ValueError("name one output, either after the input or with --out")
    return options.out or options.destination
