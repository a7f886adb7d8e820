"""The command line, and how failures are reported."""

import argparse
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from . import _convert, _demo, _doctor, _evaluate, _export, _info, _partition, _predict, _stand_in, _train, _voxelize
from ._console import complain, explain, warn, with_flags

# Each imports torch only when it runs, so that help and the file commands start at once.
_COMMANDS = (_demo, _train, _predict, _evaluate, _export, _info, _convert, _voxelize, _partition, _doctor, _stand_in)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the `hypervox` command, and return its exit status: 0, or 1 after an error that it has printed.

    Args:
        arguments: What follows `hypervox` on the command line. By default, those of this process.

    Raises:
        SystemExit: The arguments are malformed (status 2), or ask for help.

    Example:
        >>> main(["convert", "tile.laz", "tile.ply"])  # doctest: +SKIP
        0
    """
    parser = argparse.ArgumentParser(prog="hypervox", description="Label point clouds with sparse neural networks.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.add_parser(subparsers)
    options = parser.parse_args(arguments)
    try:
        with _warnings_as_lines(), _termination_as_interrupt():
            status = options.run(options) or 0
        sys.stdout.flush()
    except KeyboardInterrupt as interrupt:
        # The library adds what is done and what is left.
        states = [with_flags(state) for state in interrupt.args if isinstance(state, str)]
        print("; ".join(["hypervox: interrupted", *states]), file=sys.stderr)
        return 128 + (signal.SIGTERM if signal.SIGTERM in interrupt.args else signal.SIGINT)
    except BrokenPipeError:  # as under `| head`; Python would fail again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        message = explain(error, getattr(options, "memory_advice", None))
        if message is None:
            raise
        complain(message)
        return 1
    return status


@contextmanager
def _warnings_as_lines() -> Iterator[None]:
    """Print each warning once, though a file may be read several times."""
    shown = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if (text := str(message)) not in shown:
            shown.add(text)
            warn(with_flags(text))

    with warnings.catch_warnings():
        warnings.filterwarnings("always", category=UserWarning, append=True)
        warnings.showwarning = show
        yield


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """Let a scheduler's SIGTERM clean up as Ctrl-C does, unless the calling program has its own use for it."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def interrupt(number: int, _: object) -> None:
        raise KeyboardInterrupt(number)

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import distributions

        print("hypervox", next((found.version for found in distributions(name="hypervox-cli")), "(not installed)"))
        parser.exit()
