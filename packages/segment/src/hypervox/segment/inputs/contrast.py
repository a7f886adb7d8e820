"""Intensity against that of its surroundings, which is the same for any sensor's gain."""

import torch
from torch import Tensor

from .columns import Columns, sum_of_nine

_MAX_DEVIATIONS = 4


def contrast(values: Tensor, columns: Columns) -> Tensor:
    """Standardise `(N,)` values by those in each point's column and the eight round it. Constants give 0."""
    values = values.double()
    count, total, squares = (
        sum_of_nine(columns.around(columns.sum_of_points(power)) * columns.is_present)[0]
        for power in (torch.ones_like(values), values, values * values)
    )
    mean = total / count
    variance = squares / count - mean * mean
    scale = 1 / torch.where(variance > 1e-9 * mean * mean, variance, torch.inf).sqrt()
    standardised = (values - columns.at_points(mean)) * columns.at_points(scale)
    return standardised.float().clamp(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
