"""How a class of `hypervox.nn` becomes one of MinkowskiEngine's: by a subclass, which leaves the original as it is."""

import abc
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

_REQUIRED = ("kernel_size", "dimension", "D")  # MinkowskiEngine marks these as not given by -1.


def _native_base(kind: type) -> type | None:
    """The class of hypervox that one of this package's classes directly stands for."""
    natives = [base for base in kind.__bases__ if base.__module__.startswith("hypervox.")]
    return natives[0] if natives and kind.__module__.startswith("MinkowskiEngine") else None


def _given(name: str, value: object) -> object:
    return None if name in _REQUIRED and isinstance(value, int) and value == -1 else value


def _translating(
    construct: Callable[..., None], renamed: Mapping[str, str | None], attributes: Mapping[str, object]
) -> Callable[..., None]:
    """A native constructor that takes MinkowskiEngine's arguments, and sets its attributes."""
    names = list(inspect.signature(construct).parameters)[1:]

    @functools.wraps(construct)
    def __init__(self: object, *arguments: Any, **keywords: Any) -> None:
        for old, new in renamed.items():
            if old in keywords:
                if new in keywords:
                    raise TypeError(f"give {old} or {new}, not both")
                value = keywords.pop(old)
                if new is not None:
                    keywords[new] = value
        leading = [_given(name, value) for name, value in zip(names, arguments, strict=False)]
        construct(self, *leading, *arguments[len(leading) :], **{k: _given(k, v) for k, v in keywords.items()})
        for name, value in attributes.items():
            setattr(self, name, value)

    return __init__


class Counterpart(abc.ABC):  # noqa: B024
    """Goes after a native class among the bases of its counterpart.

    Instances of the native class count as the counterpart's too. A program that selects layers by `isinstance` would
    otherwise pass silently over those of `hypervox.nn.models`.

    The class statement takes keywords. `renamed` maps the constructor's keywords of 0.4 to those of 0.5, or to None for
    one that changes nothing. The others become attributes, which subclasses read in a `forward` of their own.
    """

    def __init_subclass__(cls, renamed: Mapping[str, str | None] | None = None, **attributes: object) -> None:
        native = _native_base(cls)
        if native is not None and cls.__doc__ is None:
            cls.__doc__ = native.__doc__
        if native is None or "__init__" in vars(cls):
            super().__init_subclass__(**attributes)
        else:
            cls.__init__ = _translating(cls.__init__, renamed or {}, attributes)  # type: ignore[method-assign]

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        return _native_base(cls) in other.__mro__ or NotImplemented
