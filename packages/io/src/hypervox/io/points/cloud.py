"""The point cloud, and its fields as the columns of a table."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import laspy
import numpy as np
from numpy.typing import ArrayLike

from .._arrays import as_rows, to_numpy
from .crs import Units, crs_units, ground_units, header_crs


@dataclass(eq=False)
class PointCloud:
    """Points with named per-point fields. `len(cloud)` counts them; `cloud[rows]` takes a slice, a mask or a list.

    Attributes:
        xyz: float64 `(N, 3)` positions. An organised cloud has NaN where the sensor saw nothing.
        fields: `(N,)` or `(N, K)` arrays by name, such as `intensity`, `classification`, `red`, `green` and `blue`.
        header: The `laspy.LasHeader` of the LAS or LAZ file that the points came from. It holds the CRS, and is
            written back to those formats.
        grid: `(height, width)` of an organised cloud, whose points are the pixels of an image, row by row.
        viewpoint: The sensor's pose in a PCD file, as `(x, y, z, qw, qx, qy, qz)`.

    Example:
        >>> cloud = PointCloud([[0, 0, 0], [1, 2, 3]], {"intensity": [10, 20]})
        >>> cloud[cloud.xyz[:, 2] > 1].fields["intensity"].tolist()
        [20]
    """

    xyz: np.ndarray
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    header: laspy.LasHeader | None = None
    grid: tuple[int, int] | None = None
    viewpoint: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        with np.errstate(invalid="ignore"):  # signalling NaNs
            self.xyz = to_numpy(self.xyz).astype(np.float64, copy=False)
        if self.xyz.ndim != 2 or self.xyz.shape[1] != 3:
            raise ValueError(f"xyz must have shape (N, 3), not {self.xyz.shape}")
        self.fields = {name: to_numpy(values) for name, values in self.fields.items()}
        for name, values in self.fields.items():
            if not isinstance(name, str) or name in ("", "x", "y", "z"):
                raise ValueError(f"{name!r} cannot be the name of a field")
            if values.ndim not in (1, 2) or len(values) != len(self) or values.shape[1:] == (0,):
                raise ValueError(f"the field {name!r} has shape {values.shape}, but there are {len(self)} points")
        if self.grid is not None and (min(self.grid) < 0 or self.grid[0] * self.grid[1] != len(self)):
            raise ValueError(f"a grid of {self.grid[0]} by {self.grid[1]} does not hold {len(self)} points")
        if self.viewpoint is not None and len(self.viewpoint) != 7:
            raise ValueError(f"a viewpoint has 7 numbers, not {len(self.viewpoint)}")

    def __len__(self) -> int:
        return len(self.xyz)

    def __getitem__(self, rows: slice | ArrayLike) -> "PointCloud":
        rows = as_rows(rows)
        fields = {name: values[rows] for name, values in self.fields.items()}
        return replace(self, xyz=self.xyz[rows], fields=fields, grid=None)

    def __repr__(self) -> str:
        return f"PointCloud({len(self)} points, fields={list(self.fields)})"

    def with_fields(self, **fields: Any) -> "PointCloud":
        """A cloud with these fields added or replaced, which shares everything else with this one."""
        return replace(self, fields={**self.fields, **fields})

    @property
    def crs(self) -> str | None:
        """The coordinate reference system in the LAS header, as WKT or as `"EPSG:code"`, or None.

        GeoTIFF keys give a code, unless their units differ from the code's: then they give WKT with those units.
        """
        return None if self.header is None else header_crs(self.header)

    @property
    def units(self) -> Units | None:
        """Metres in a horizontal and in a vertical unit of the CRS, or None if there is no CRS.

        Raises:
            ValueError: There is a CRS, but pyproj does not understand it.
        """
        crs = self.crs
        return None if crs is None else crs_units(crs)

    def ground_units(self) -> tuple[float, float, float] | None:
        """Metres on the ground in a unit of x, of y and of z, or None if there is no CRS.

        Unlike `units`, it takes in the projection's scale amid the points: a metre of Web Mercator is half a metre on
        the ground at 60 degrees of latitude. The last is negative if z is a depth. Points that lie far from the
        projection's area of use are taken to have been moved, and get its nominal unit.

        Raises:
            ValueError: No three factors give metres with z up, as the CRS is geographic or geocentric, or is sheared
                here; or pyproj does not understand it. The message names the CRS.
        """
        crs = self.crs
        return None if crs is None else ground_units(crs, self.xyz)


def split_columns(fields: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """One column for each scalar field, and `name[0]`, `name[1]`, ... for each wider one."""
    pairs: list[tuple[str, np.ndarray]] = []
    for name, values in fields.items():
        pairs += [(name, values)] if values.ndim == 1 else [(f"{name}[{i}]", part) for i, part in enumerate(values.T)]
    return by_name(pairs)


def join_columns(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Undo `split_columns`."""
    fields = {}
    joined = set()
    for name, values in columns.items():
        stem = re.fullmatch(r"(.+)\[0\]", name, re.DOTALL)
        if stem and stem[1] not in columns:
            parts: list[str] = []
            while (part := f"{stem[1]}[{len(parts)}]") in columns:
                parts.append(part)
            joined.update(parts)
            fields[stem[1]] = np.column_stack([columns[part] for part in parts])
        else:
            fields[name] = values
    return {name: values for name, values in fields.items() if name not in joined}


def by_name(pairs: Iterable[tuple[str, np.ndarray]]) -> dict[str, np.ndarray]:
    columns = {}
    for name, values in pairs:
        if name in columns:
            raise ValueError(f"two columns are named {name!r}")
        columns[name] = values
    return columns


def from_columns(pairs: Iterable[tuple[str, np.ndarray]], **details: Any) -> PointCloud:
    """A cloud from named columns, three of which are x, y and z, in either letter case."""
    columns = by_name(pairs)
    axes = [axis if axis in columns else axis.upper() for axis in "xyz"]
    if not all(axis in columns and columns[axis].ndim == 1 and columns[axis].dtype.kind in "fiu" for axis in axes):
        raise ValueError(f"there are no x, y, z positions among the columns {', '.join(map(repr, columns))}")
    xyz = np.empty((len(columns[axes[0]]), 3))
    with np.errstate(invalid="ignore"):
        for number, axis in enumerate(axes):
            xyz[:, number] = columns.pop(axis)
    fields = {name: values.astype(values.dtype.newbyteorder("=")) for name, values in columns.items()}
    return PointCloud(xyz, join_columns(fields), **details)


def numeric_fields(cloud: PointCloud, format_name: str) -> dict[str, np.ndarray]:
    """The fields in the types that binary formats have: booleans become uint8, and half floats float32."""
    fields = {}
    for name, values in cloud.fields.items():
        if values.dtype.kind not in "biuf" or values.itemsize > 8:
            raise ValueError(f"{format_name} cannot hold the field {name!r} of type {values.dtype}; write CSV instead")
        dtype = {"b1": "u1", "f2": "f4"}.get(values.dtype.str[1:], values.dtype.str[1:])
        fields[name] = values.astype(dtype, copy=False)
    return fields
