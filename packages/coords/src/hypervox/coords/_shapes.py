"""Kernel shapes, as lists of offsets in the order of a checkpoint's weights."""

import itertools
import math
import operator
from collections.abc import Sequence

Offsets = tuple[tuple[int, ...], ...]

_MAX_VOLUME = 2**20


def _checked_sizes(size: Sequence[int], cross: Sequence[bool]) -> list[int]:
    sizes = [operator.index(extent) for extent in size]
    if not sizes or min(sizes) < 1:
        raise ValueError(f"a kernel needs a positive size on each axis, not {sizes}")
    if len(cross) != len(sizes):
        raise ValueError(f"{len(cross)} axis types were given for {len(sizes)} axes")
    if any(is_cross and extent % 2 == 0 for extent, is_cross in zip(sizes, cross, strict=True)):
        raise ValueError(f"the arms of a cross need odd sizes, not {sizes}")
    cube = math.prod(extent for extent, is_cross in zip(sizes, cross, strict=True) if not is_cross)
    arms = sum(extent - 1 for extent, is_cross in zip(sizes, cross, strict=True) if is_cross)
    if cube + arms > _MAX_VOLUME:
        raise ValueError(f"a kernel of size {sizes} has {cube + arms} offsets; the limit is {_MAX_VOLUME}")
    return sizes


def _steps(extent: int) -> range:
    return range(-(extent // 2), extent // 2 + 1) if extent % 2 else range(extent)


def _moved(offset: tuple[int, ...], axis: int, step: int) -> tuple[int, ...]:
    return (*offset[:axis], step, *offset[axis + 1 :])


def cube_offsets(size: Sequence[int]) -> Offsets:
    """Every cell of a box, the first axis fastest. An odd size is centred; an even one runs from 0 to size - 1.

    >>> cube_offsets([3, 2])
    ((-1, 0), (0, 0), (1, 0), (-1, 1), (0, 1), (1, 1))
    """
    sizes = _checked_sizes(size, [False] * len(size))
    return tuple(offset[::-1] for offset in itertools.product(*map(_steps, reversed(sizes))))


def cross_offsets(size: Sequence[int]) -> Offsets:
    """The centre, then each axis in turn: +1 to +r, then -r to -1. Sizes are odd.

    >>> cross_offsets([3, 3])
    ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))
    """
    sizes = _checked_sizes(size, [True] * len(size))
    offsets = [(0,) * len(sizes)]
    for axis, extent in enumerate(sizes):
        radius = extent // 2
        offsets += [_moved(offsets[0], axis, step) for step in (*range(1, radius + 1), *range(-radius, 0))]
    return tuple(offsets)


def hybrid_offsets(size: Sequence[int], cross: Sequence[bool]) -> Offsets:
    """A cube on the axes where `cross` is false, and arms from its centre on the others.

    The centre is first. Each cube axis in turn extends every offset so far, negative steps first; then come the arms.

    >>> hybrid_offsets([3, 3], cross=[False, True])
    ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))
    """
    sizes = _checked_sizes(size, cross)
    offsets = [(0,) * len(sizes)]
    for axis in sorted(range(len(sizes)), key=lambda axis: bool(cross[axis])):
        stems = offsets[:1] if cross[axis] else offsets
        offsets += [_moved(stem, axis, step) for stem in stems for step in _steps(sizes[axis]) if step]
    return tuple(offsets)
