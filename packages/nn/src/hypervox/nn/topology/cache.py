"""Containers for what is derived from a set.

`torch.compile` can follow a plain weak reference, but not the callbacks of Python's weak dictionaries. None of these
takes a lock: threads that race may each build a value. Copies and pickles of the two caches start empty.
"""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import torch

_Value = TypeVar("_Value")


class Cache:
    """Values that live while their set does, or while a pair of sets does."""

    def __init__(self) -> None:
        self.own: dict[Hashable, Any] = {}
        self._traced_partners: list[tuple[weakref.ref[object], dict[Hashable, Any]]] = []

    def shared_with(self, partner: object) -> dict[Hashable, Any]:
        if not torch.compiler.is_compiling():
            if "_partners" not in vars(self):
                vars(self).setdefault("_partners", weakref.WeakKeyDictionary())
            return vars(self)["_partners"].setdefault(partner, {})
        for reference, values in self._traced_partners:
            if reference() is partner:
                return values
        living = [entry for entry in self._traced_partners if entry[0]() is not None]
        self._traced_partners = [*living, (weakref.ref(partner), {})]
        return self._traced_partners[-1][1]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Cache, ()


class WeakCache:
    """Values that are found again for as long as something else keeps them alive."""

    def __init__(self) -> None:
        self._references: dict[Hashable, weakref.ref[Any]] = {}

    def get(self, name: Hashable, build: Callable[[], _Value]) -> _Value:
        value = self._references[name]() if name in self._references else None
        if value is None:
            value = build()
            self._references[name] = weakref.ref(value)
        return value

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return WeakCache, ()


class Link(Generic[_Value]):
    """A weak reference that can be copied and pickled along with what it refers to."""

    def __init__(self, target: _Value | None) -> None:
        self._reference = None if target is None else weakref.ref(target)

    def target(self) -> _Value | None:
        return None if self._reference is None else self._reference()

    def __reduce__(self) -> tuple[type, tuple[_Value | None]]:
        return type(self), (self.target(),)
