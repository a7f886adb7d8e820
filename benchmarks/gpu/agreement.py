"""Whether two libraries computed the same sparse tensor. Each orders its rows in its own way."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..common import Row

# Of the relative error. Rounding builds up over some fifty layers, and in float16 spconv rounds some of its sums too.
# A misplaced weight or row gives an error near 1.
TOLERANCES = {"float32": 1e-3, "tf32": 2e-2, "float16": 5e-2}


class Output(NamedTuple):
    coordinates: Tensor
    features: Tensor


def in_order(coordinates: Tensor, features: Tensor) -> Output:
    """On the host, with the rows sorted by their coordinates."""
    coordinates = coordinates.cpu()
    order = torch.from_numpy(np.lexsort(coordinates.numpy().T))
    return Output(coordinates[order], features.detach().cpu()[order])


def agreement(ours: Output, theirs: Output, precision: str) -> Row:
    """`error` is None if the voxels differ, or if it is not a finite number."""
    if ours.features.shape != theirs.features.shape or not torch.equal(ours.coordinates, theirs.coordinates):
        return {"agrees": False, "error": None}
    expected = theirs.features.double()
    error = (ours.features.double() - expected).norm() / expected.norm()
    if not error.isfinite():
        return {"agrees": False, "error": None}
    return {"agrees": error.item() <= TOLERANCES[precision], "error": float(f"{error.item():.2g}")}
