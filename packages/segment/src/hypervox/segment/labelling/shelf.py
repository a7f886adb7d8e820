"""A file's decoded chunks, kept on disk until their classes are known."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from hypervox import io

from ..data.spill import Scratch


class Shelf:
    """Reading arrays back costs a small part of decoding LAZ or parsing text again."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._chunks: list[Callable[[], io.PointCloud]] = []

    def put(self, cloud: io.PointCloud) -> io.PointCloud:
        """Keep a chunk, and hand it on."""
        xyz = self._stored(cloud.xyz)
        fields = {name: self._stored(values) for name, values in cloud.fields.items()}
        empty = io.PointCloud(np.empty((0, 3)), header=cloud.header, viewpoint=cloud.viewpoint)
        grid = cloud.grid
        self._chunks.append(
            lambda: replace(empty, xyz=xyz(), fields={name: read() for name, read in fields.items()}, grid=grid)
        )
        return cloud

    def __iter__(self) -> Iterator[io.PointCloud]:
        return (read() for read in self._chunks)

    def _stored(self, values: np.ndarray) -> Callable[[], np.ndarray]:
        if values.dtype.hasobject:  # Python's objects have no bytes to write
            return lambda: values
        position = self._scratch.append(values)
        shape = values.shape
        dtype = values.dtype
        return lambda: self._scratch.read_into(position, np.empty(shape, dtype))
