"""Convolutions, sampling and serialisation, on `(N, C)` features at `(N, 4)` coordinates, batch index first."""

from . import grid_sample, serialize, spconv

__all__ = ["grid_sample", "serialize", "spconv"]
