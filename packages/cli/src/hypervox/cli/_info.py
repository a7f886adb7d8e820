"""`hypervox info`."""

import argparse
import itertools
import json
import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from hypervox import io, quantize, segment

from ._console import complain, crs_name, explain, printable, table
from ._options import Subparsers, add_columns
from ._rewriting import HDF5_SUFFIXES, LABEL_FIELDS

_MAX_CODES = 256


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "info",
        help="describe point files, event recordings, hierarchies and checkpoints",
        description="Read each file through, and describe what it holds.",
    )
    parser.set_defaults(run=run)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--json", action="store_true", help="print one line of JSON for each file")
    add_columns(parser)


def run(options: argparse.Namespace) -> int:
    listed = (_files_in(path) if path.is_dir() else [path] for path in options.files)
    status = 0
    for number, path in enumerate(itertools.chain.from_iterable(listed)):
        try:
            facts = {"file": str(path), **_describe(path, options.columns)}
        except (OSError, ValueError) as error:  # a damaged file does not hide the others
            complain(str(explain(error)))
            status = 1
        else:
            print(json.dumps(facts) if options.json else "\n" * (number > 0) + _as_text(facts))
    return status


def _files_in(folder: Path) -> list[Path]:
    return [scan.path for scan in segment.find_scans(folder) if scan.path is not None]


def _describe(path: Path, columns: int | list[str] | None) -> dict[str, Any]:
    suffix = path.suffix.lower()
    if suffix in (".pt", ".pth") or (str(path) == "aerial" and not path.exists()):
        model = segment.Model.load(path)
        parameters = sum(parameter.numel() for parameter in model.network.parameters())
        progress = {"parameters": parameters, "step": model.step, **model.settings}
        return {"kind": "checkpoint", "version": model.version, **model.description(), **progress}
    if suffix in (".dat", ".raw", ".aedat4"):
        return _describe_item(io.read_events(path))
    if suffix in HDF5_SUFFIXES:
        try:
            return _describe_item(io.load(path))
        except io.FileFormatError as error:
            try:
                return _describe_item(io.read_nag(path))
            except io.FileFormatError:
                raise error from None
    return _describe_points(segment.Scan(path, columns=columns).chunks())


def _describe_item(item: Any) -> dict[str, Any]:
    if isinstance(item, io.PointCloud):
        return _describe_points([item])
    if isinstance(item, io.Events):
        fields = {name: _widened(None, getattr(item, name)) for name in "txyp"}
        dropped = {"dropped": item.dropped} if item.dropped else {}
        return {"kind": "events", "events": len(item), "sensor_size": item.sensor_size, **dropped, "fields": fields}
    if isinstance(item, io.Hierarchy):
        levels = {
            f"level_{number}": {
                "nodes": len(level),
                "edges": 0 if level.edges is None else level.edges.shape[1],
                "attributes": list(level.attributes),
            }
            for number, level in enumerate(item.levels, item.first_level)
        }
        return {"kind": "hierarchy", **levels}
    arrays = {name: getattr(item, name, None) for name in ("coordinates", "features", "labels")}
    fields = {name: _widened(None, values) for name, values in arrays.items() if values is not None}
    kind = "voxels" if isinstance(item, quantize.Voxels) else "event voxels"
    return {"kind": kind, "voxels": len(item.coordinates), "fields": fields}


def _describe_points(chunks: Iterable[io.PointCloud]) -> dict[str, Any]:
    count = 0
    unplaced = 0
    fields: dict[str, Any] = {}
    codes: dict[str, Counter[float]] = {}
    for cloud in chunks:
        placed = np.isfinite(cloud.xyz).all(axis=1)
        count = count + len(cloud)
        unplaced = unplaced + int((~placed).sum())
        for name, values in (*zip("xyz", cloud.xyz[placed].T, strict=True), *cloud.fields.items()):
            fields[name] = _widened(fields.get(name), values)
            if name in LABEL_FIELDS and values.dtype.kind in "iuf":
                found, counts = np.unique(values[np.isfinite(values)], return_counts=True)
                codes.setdefault(name, Counter()).update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
    facts = {"kind": "points", "points": count, "nan_points": unplaced, "grid": cloud.grid, "crs": cloud.crs}
    for name, tally in codes.items():
        if len(tally) <= _MAX_CODES:
            facts[f"points_by_{name}"] = {f"{code:.12g}": tally[code] for code in sorted(tally)}
    return {**facts, "fields": fields}


def _widened(known: dict[str, Any] | None, values: np.ndarray) -> dict[str, Any]:
    """A field's type and finite range, taking in more of its values."""
    kind = values.dtype.kind
    width = math.prod(values.shape[1:])
    name = "text" if kind in "SUO" else values.dtype.name
    ends = [] if known is None or known["min"] is None else [known["min"], known["max"]]
    if kind in "biuf" and (finite := values[np.isfinite(values)]).size:
        # Through its shortest text, so that a float32 0.1 does not show as 0.10000000149.
        ends += [float(str(end)) if kind == "f" else int(end) for end in (finite.min(), finite.max())]
    return {
        "type": name if values.ndim == 1 else f"{name}[{width}]",
        "min": min(ends, default=None),
        "max": max(ends, default=None),
    }


def _as_text(facts: dict[str, Any]) -> str:
    facts = {name: value for name, value in facts.items() if value is not None and (value or name != "nan_points")}
    path = facts.pop("file")
    fields = facts.pop("fields", None)
    if "crs" in facts:
        facts["crs"] = crs_name(facts["crs"])
    parts = [printable(path), table([(name.replace("_", " "), _shown(value)) for name, value in facts.items()], "<<")]
    if fields:
        rows = [(name, field["type"], _end(field["min"]), _end(field["max"])) for name, field in fields.items()]
        parts += ["", table([("field", "type", "min", "max"), *rows], "<<>>")]
    return "\n".join(parts)


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_shown(part)}" for key, part in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    return f"{value:,}" if type(value) is int else str(value)


def _end(value: float | None) -> str:
    return "" if value is None else f"{value:.13g}" if isinstance(value, float) else str(value)
