"""A whole model as one module, from raw points to their classes, and its ONNX file."""

import json
import math
import os
from pathlib import Path

import torch
from torch import Tensor

from hypervox import nn
from hypervox.kernels import internals

from .._model import Model
from ..data.destinations import check_outputs
from ..inputs.features import Features, Field
from ..inputs.fields import INTENSITY, RETURN_FIELDS, other_returns
from ..inputs.grid import ALIGNMENT, MAX_EXTENT
from ..inputs.voxels import Points

VERSION = 1  # Of the file's inputs, outputs and metadata.


def _is_returns(features: Features, field: Field) -> bool:
    return field.name != INTENSITY and not features.is_standardised(field)


def field_columns(features: Features) -> list[str]:
    """The names of the columns that the file takes."""
    names: list[str] = []
    for field in features.fields:
        own = [field.name] if len(field.mean) == 1 else [f"{field.name}[{i}]" for i in range(len(field.mean))]
        names += RETURN_FIELDS if _is_returns(features, field) else own
    return names


class Program(torch.nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network = model.network
        self.codes_for = model.codes_for
        self.features = model.features
        # Tensors, since the exporter would round Python's numbers to float32.
        self.voxel_size = torch.tensor([model.voxel_size], dtype=torch.float64)

    def forward(self, xyz: Tensor, fields: Tensor) -> dict[str, Tensor]:
        positions = xyz / self.voxel_size
        floors = positions.floor()
        corner = (torch.cat([floors, floors.new_full((1, 3), math.inf)]).amin(0) / ALIGNMENT).floor() * ALIGNMENT
        is_bad = ~(floors - corner < MAX_EXTENT).all(1) | ~(fields * 0 == 0).all(1)
        internals.assert_async(is_bad.sum() == 0, "a point is not finite, or too far from the rest")
        cells = torch.nn.functional.pad((floors - corner).int(), (1, 0))
        encoded = []
        for field, span in self.features.spans:
            columns = fields[:, span]
            if _is_returns(self.features, field):
                columns = torch.stack(other_returns(*columns.unbind(1)), 1).float()
            encoded.append(self.features.encode(field, columns))
        inputs = self.features.inputs(Points(positions, cells), encoded, Points(positions[:0], cells[:0]))
        scores = self.network(inputs.cells, inputs.voxels, inputs.voxel_of_point, inputs.points)
        return {"codes": self.codes_for(scores.argmax(1), inputs.heights), "scores": scores}


def export(model: Model | str | os.PathLike[str], out: str | os.PathLike[str], *, overwrite: bool = False) -> list[str]:
    """Write a model as an ONNX file that labels raw points in one pass, and return the names of its fields' columns.

    The file takes `xyz`, float64 `(N, 3)` in the model's unit, and `fields`, float32 `(N, columns)` as they are stored.
    It returns `codes`, int64 `(N,)`, and `scores`, float32 `(N, classes)`. Its metadata has the columns, the classes
    and the unit as JSON, under `hypervox`. This needs the extra `onnx`.

    Args:
        model: A model, or what `Model.load` takes.
        out: The file to write.
        overwrite: Replace it if it exists.
    """
    model = model if isinstance(model, Model) else Model.load(model)
    check_outputs([Path(out)], [model.path], (".onnx",), overwrite=overwrite)
    columns = field_columns(model.features)
    known = model.description()
    notes = {"version": VERSION, "fields": columns, "classes": known["classes"], "unit": model.unit}
    xyz = torch.arange(24, dtype=torch.float64).reshape(8, 3) * model.voxel_size
    nn.to_onnx(Program(model), (xyz, torch.ones(8, len(columns))), out, metadata={"hypervox": json.dumps(notes)})
    return columns
