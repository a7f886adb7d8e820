"""Letting one stage of labelling work while the next does."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """The same items, none of which may be None. A thread makes each while the caller uses the one before.

    The caller's own thread makes the first, which may take long, so that Ctrl-C need not wait for it.
    """
    # Popping hands over the only reference, so that the caller can free an item before it asks for the next.
    ready = [next(items, None)]
    with ThreadPoolExecutor(1, "hypervox") as thread:
        while ready[0] is not None:
            following = thread.submit(next, items, None)
            yield ready.pop()  # type: ignore[misc]
            ready.append(following.result())
