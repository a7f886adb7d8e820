"""The checkpoint: a network with all that is needed to use it, as plain values and tensors."""

import math
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from hypervox import io

from ._classes import Classes
from ._features import HEIGHT, Features, Field
from ._networks import build_network

FORMAT = "hypervox segmentation model"
# Covers the layout, the small network's layers, and the way in which features are computed.
VERSION = 1


@dataclass
class Model:
    """A network, and the meaning of its inputs and outputs."""

    architecture: str
    voxel_size: float
    features: Features
    classes: Classes
    network: torch.nn.Module

    @classmethod
    def untrained(cls, architecture: str, voxel_size: float, features: Features, classes: Classes) -> "Model":
        network = build_network(architecture, features.channels, len(classes))
        return cls(architecture, voxel_size, features, classes, network)

    def description(self) -> dict[str, Any]:
        classes = self.classes
        return {
            "architecture": self.architecture,
            "voxel_size": self.voxel_size,
            "features": self.features.names,
            "label_field": classes.field,
            "classes": {name: list(codes) for name, codes in zip(classes.names, classes.codes, strict=True)},
        }


@dataclass
class Checkpoint:
    """A model after `step` steps of the run that `settings` describes. `state` lets an unfinished run go on."""

    model: Model
    settings: dict[str, Any]
    step: int
    state: dict[str, Any] | None = None

    def save(self, path: Path) -> None:
        fields = self.model.features.fields
        contents = {
            "format": FORMAT,
            "version": VERSION,
            **self.model.description(),
            "statistics": {f.name: {"mean": list(f.mean), "deviation": list(f.deviation)} for f in fields},
            "weights": {name: tensor.cpu() for name, tensor in self.model.network.state_dict().items()},
            "training": {"settings": self.settings, "step": self.step, "state": self.state},
        }
        with io.atomic_write(path) as file:
            torch.save(contents, file)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        contents = _read(path)
        if not isinstance(contents, dict) or contents.get("format") != FORMAT:
            raise io.FileFormatError(f"{path}: not a checkpoint of `hypervox train`")
        if contents.get("version") != VERSION:
            raise io.FileFormatError(
                f"{path}: the checkpoint has version {contents.get('version')}, but this hypervox reads {VERSION}"
            )
        try:
            training = contents["training"]
            settings = {**training["settings"], "steps": int(training["settings"]["steps"])}
            return cls(_model_from(contents), settings, int(training["step"]), training["state"])
        except KeyError as error:
            raise io.FileFormatError(f"{path}: the checkpoint lacks {error}") from error
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
            raise io.FileFormatError(f"{path}: the checkpoint is malformed: {' '.join(str(error).split())}") from error


def _read(path: Path) -> Any:
    with open(path, "rb") as file:
        try:
            # torch does not check the archive's sums, and would take damaged weights.
            with zipfile.ZipFile(file) as archive:
                damaged = archive.testzip()
            if damaged is None:
                file.seek(0)
                return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # both raise all sorts
            raise io.FileFormatError(f"{path}: truncated, or not a checkpoint of `hypervox train`") from error
    raise io.FileFormatError(f"{path}: the checkpoint is damaged: {damaged} fails its checksum")


def _model_from(contents: dict[str, Any]) -> Model:
    names, statistics, classes = contents["features"], contents["statistics"], contents["classes"]
    fields = tuple(
        Field(name, tuple(statistics[name]["mean"]), tuple(statistics[name]["deviation"]))
        for name in names
        if name != HEIGHT
    )
    if not 0 < contents["voxel_size"] < math.inf:
        raise ValueError(f"the voxel size is {contents['voxel_size']}")
    model = Model.untrained(
        contents["architecture"],
        contents["voxel_size"],
        Features(fields, HEIGHT in names),
        Classes(contents["label_field"], tuple(classes), tuple(map(tuple, classes.values()))),
    )
    model.network.load_state_dict(contents["weights"])
    return model
