"""Holding signals back from h5py and lazrs, which call a file's methods and lose an interrupt that one raises."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def held_signals() -> Iterator[Callable[[], None]]:
    """Python's signal handlers wait until the block ends, or until the function that it yields is called."""
    handlers: dict[int, Callable[[int, FrameType | None], object]] = {}
    waiting: list[int] = []
    is_holding = True

    def hold(number: int, frame: FrameType | None) -> None:
        if is_holding:
            waiting.append(number)
        else:  # an interrupt came while the handlers were being put back
            handlers[number](number, frame)

    def deliver() -> None:
        while waiting:
            number = waiting.pop(0)
            handlers[number](number, None)

    try:
        if threading.current_thread() is threading.main_thread():  # handlers run in no other
            for number in signal.valid_signals():
                if callable(handler := signal.getsignal(number)):
                    handlers[number] = handler
                    signal.signal(number, hold)
        yield deliver
    finally:
        try:
            for installed, original in handlers.items():
                if signal.getsignal(installed) is hold:  # a handler that was delivered may have set another
                    signal.signal(installed, original)
        finally:
            is_holding = False
        deliver()
