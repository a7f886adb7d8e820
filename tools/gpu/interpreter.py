"""Triton's interpreter, less the work that has no effect on results. Set TRITON_INTERPRET before importing it."""

import dataclasses
import warnings
from types import SimpleNamespace
from typing import Any

import numpy as np
from triton.runtime import interpreter


def quickened() -> Any:
    """The class of interpreted kernels. The process can no longer compile any."""
    patch_language, patched = interpreter._patch_lang, set()

    def patch_once(function: Any) -> Any:
        """Left to itself, the interpreter rebinds the whole language at every launch and every nested call."""
        if function.__module__ not in patched:
            patched.add(function.__module__)
            patch_language(function)
        return SimpleNamespace(restore=lambda: None)

    def execute(self: Any, *arguments: Any, run: Any = interpreter.GridExecutor.__call__, **options: Any) -> None:
        with np.errstate(all="ignore"), warnings.catch_warnings():  # Masked lanes hold anything.
            warnings.simplefilter("ignore", DeprecationWarning)  # Of the interpreter's own use of NumPy.
            run(self, *arguments, **options)

    interpreter._patch_lang, interpreter.GridExecutor.__call__ = patch_once, execute
    # It repeats all int32 arithmetic in int64, for an assertion that is off.
    builder = interpreter.interpreter_builder
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)
    return interpreter.InterpretedFunction
