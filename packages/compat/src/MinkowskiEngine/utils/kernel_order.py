"""Checkpoints between the two orders of a box's offsets."""

import copy
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal

import numpy as np
from torch import Tensor

from hypervox.nn import KernelGenerator, RegionType


def convert_kernel_order(
    state_dict: dict[str, Tensor],
    keys: str | Sequence[str],
    to: Literal["cube", "hybrid"] = "cube",
    kernel_size: int | Sequence[int] = 3,
    dimension: int = 3,
) -> dict[str, Tensor]:
    """A copy of a checkpoint, with kernels put from hybrid order into cube order, or back.

    A hybrid kernel that is a cube on every axis has a cube's offsets in another order. A checkpoint does not say which
    layers were hybrid, so `keys` names them, by patterns such as ``"block*.conv?.kernel"``. Matrices among them, which
    are kernels of size 1, stay as they are.

    >>> import torch
    >>> convert_kernel_order({"a.kernel": torch.tensor([[[0]], [[-1]], [[1]]])}, "*", dimension=1)["a.kernel"].tolist()
    [[[-1]], [[0]], [[1]]]
    """
    if to not in ("cube", "hybrid"):
        raise ValueError(f"to must be 'cube' or 'hybrid', not {to!r}")
    if any(size % 2 == 0 and size > 2 for size in np.ravel(kernel_size)):
        raise ValueError(f"at size {kernel_size} the two orders cover different cells, so neither becomes the other")
    boxes = {"region_type": RegionType.HYBRID, "axis_types": [RegionType.HYPER_CUBE] * dimension}
    cube = KernelGenerator(kernel_size, dimension=dimension).geometry.offsets
    hybrid = KernelGenerator(kernel_size, dimension=dimension, **boxes).geometry.offsets  # type: ignore[arg-type]
    old, new = (hybrid, cube) if to == "cube" else (cube, hybrid)
    places = {offset: place for place, offset in enumerate(old)}
    converted = copy.copy(state_dict)
    for pattern in [keys] if isinstance(keys, str) else keys:
        names = [name for name in state_dict if fnmatchcase(name, pattern) and name.split(".")[-1] == "kernel"]
        if not names:
            raise ValueError(f"no kernel of the checkpoint matches {pattern!r}")
        for name in names:
            kernel = state_dict[name]
            if kernel.dim() == 3 and len(kernel) != len(old):
                raise ValueError(f"{name} has {len(kernel)} offsets, but a box of size {kernel_size} has {len(old)}")
            if kernel.dim() == 3:
                converted[name] = kernel[[places[offset] for offset in new]]
    return converted
