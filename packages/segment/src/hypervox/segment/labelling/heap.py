"""Handing the heap's free pages back to the system."""

import ctypes
import sys

# glibc keeps freed arrays of up to 32 MiB for reuse, however many. Other C libraries lack this function.
_MALLOC_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def trim_heap() -> None:
    if _MALLOC_TRIM is not None:
        _MALLOC_TRIM(ctypes.c_size_t(0))
