"""A model, and its file: a network with all that is needed to use it, as plain values and tensors."""

import math
import os
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from hypervox import io

from ._networks import Segmenter
from .data.classes import LAS_FIELD, Classes
from .data.destinations import check_outputs
from .inputs.features import Features, Field
from .inputs.fields import HEIGHT, INTENSITY, RETURNS
from .recipes.current import Recipe
from .recipes.version1 import Version1
from .recipes.version2 import Version2

FORMAT = "hypervox segmentation model"
_RECIPES = {recipe.version: recipe for recipe in (Version1(), Version2(), Recipe())}
_STARTERS = {"aerial": Path(__file__).parent / "starters" / "aerial.pt"}
# LAS's codes for low, medium and high vegetation, and the heights in metres at which the first two end.
_VEGETATION = (3, 4, 5)
_VEGETATION_TOPS = (0.5, 1.5)


@dataclass(eq=False)
class Model:
    """A network, and the meaning of its inputs and outputs. Get one from `train` or `Model.load`.

    Attributes:
        architecture: `"small"`, or the name of a MinkUNet or a Point Transformer in `nn.models`.
        voxel_size: A voxel's edge, in the model's unit.
        features: What the network takes; `features.names` lists it.
        classes: What it tells apart.
        network: The torch module.
        unit: The metres in the model's unit, or None if its training scans did not say.
        spacing: The least and the greatest spacing of points, in voxels, among its training scans.
        settings: The `Settings` of its training, as a dictionary, with a `checksum` of the points.
        step: How many of those steps it has had.
        state: The optimiser's state, until the training ends.
        path: The file that it was loaded from.
        recipe: What its file's version decides. `load` chooses it.
    """

    architecture: str
    voxel_size: float
    features: Features
    classes: Classes
    network: Segmenter = field(repr=False)
    unit: float | None = None
    spacing: tuple[float, float] | None = None
    settings: dict[str, Any] = field(default_factory=lambda: {"steps": 0})
    step: int = 0
    state: dict[str, Any] | None = field(default=None, repr=False)
    path: Path | None = None
    recipe: Recipe = field(default_factory=Recipe, repr=False)

    @property
    def version(self) -> int:
        """The version of its file, which a model keeps through resuming and fine-tuning."""
        return self.recipe.version

    def codes_for(self, classes: torch.Tensor, heights: torch.Tensor) -> torch.Tensor:
        """The int64 code to write for each point, from the number of its class and its height in `Inputs`."""
        is_las = self.classes.field == LAS_FIELD and self.recipe.tells_vegetation_by_height
        by_tier = [
            _VEGETATION if is_las and set(_VEGETATION) <= set(codes) else codes[:1] * len(_VEGETATION)
            for codes in self.classes.codes
        ]
        voxel = self.voxel_size * (self.unit or 1)
        tiers = sum((heights > top / voxel).long() for top in _VEGETATION_TOPS)
        return classes.new_tensor(by_tier).flatten().index_select(0, classes * len(_VEGETATION) + tiers)

    def description(self) -> dict[str, Any]:
        """The inputs and the outputs, as plain values."""
        classes = self.classes
        description = {
            "architecture": self.architecture,
            "voxel_size": self.voxel_size,
            "features": self.features.names,
            "label_field": classes.field,
            "classes": {name: list(codes) for name, codes in zip(classes.names, classes.codes, strict=True)},
            "rest": classes.rest,
            "unit": self.unit,
            "spacing": self.spacing and list(self.spacing),
        }
        return self._in_this_version(description)

    def _in_this_version(self, entries: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in entries.items() if name not in self.recipe.absent}

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model, atomically. Only `overwrite` replaces an existing file, and only a checkpoint."""
        check_outputs([Path(path)], [], kind="checkpoint", overwrite=overwrite)
        fields = self.features.fields
        contents = {
            "format": FORMAT,
            "version": self.version,
            **self.description(),
            "optional": list(self.features.optional),
            "statistics": {f.name: {"mean": list(f.mean), "deviation": list(f.deviation)} for f in fields},
            "weights": {name: tensor.cpu() for name, tensor in self.network.stored().state_dict().items()},
            "training": {"settings": self.settings, "step": self.step, "state": self.state},
        }
        with io.atomic_write(path) as file:
            torch.save(self._in_this_version(contents), file)

    @classmethod
    def load(cls, source: str | os.PathLike[str]) -> "Model":
        """Read a model's file, of any version. `"aerial"` gives the starter model, unless a file has that name.

        Raises:
            io.FileFormatError: The file is damaged, or is no model.
        """
        path = Path(source)
        if not path.is_file() and str(path) in _STARTERS:
            model = cls.load(_STARTERS[str(path)])
            return replace(model, features=replace(model.features, optional=(INTENSITY, RETURNS)))
        contents = _read(path)
        if not isinstance(contents, dict) or contents.get("format") != FORMAT:
            raise io.FileFormatError(f"{path}: not a checkpoint of a hypervox model")
        if contents.get("version") not in list(_RECIPES):
            raise io.FileFormatError(
                f"{path}: the checkpoint has version {contents.get('version')}, "
                f"but this hypervox reads 1 to {max(_RECIPES)}"
            )
        try:
            return _model_from(contents, path)
        except KeyError as error:
            raise io.FileFormatError(f"{path}: the checkpoint lacks {error}") from error
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
            raise io.FileFormatError(f"{path}: the checkpoint is malformed: {' '.join(str(error).split())}") from error


def _read(path: Path) -> object:
    with open(path, "rb") as file:
        try:
            # torch does not check the archive's sums, and would take damaged weights.
            with zipfile.ZipFile(file) as archive:
                damaged = archive.testzip()
            if damaged is None:
                file.seek(0)
                return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # both raise all sorts
            raise io.FileFormatError(f"{path}: truncated, or not a checkpoint of a hypervox model") from error
    raise io.FileFormatError(f"{path}: the checkpoint is damaged: {damaged} fails its checksum")


def _model_from(contents: dict[str, Any], path: Path) -> Model:
    recipe = _RECIPES[contents["version"]]
    contents = {**contents, **recipe.absent}
    names = contents["features"]
    statistics = contents["statistics"]
    training = contents["training"]
    fields = tuple(
        Field(name, tuple(statistics[name]["mean"]), tuple(statistics[name]["deviation"]))
        for name in names
        if name != HEIGHT
    )
    features = recipe.features(fields, HEIGHT in names, tuple(contents["optional"]))
    classes = Classes.of(contents["label_field"], dict(contents["classes"]), contents["rest"])
    size = contents["voxel_size"]
    unit = contents["unit"]
    spacing = contents["spacing"]
    for what, value in (("voxel size", size), ("unit", 1 if unit is None else unit)):
        if not 0 < value < math.inf:
            raise ValueError(f"the {what} is {value}")
    with torch.random.fork_rng(devices=[]):  # loading must not move the caller's random numbers
        network = recipe.network(contents["architecture"], features, len(classes))
    network.stored().load_state_dict(contents["weights"])
    return Model(
        contents["architecture"],
        size,
        features,
        classes,
        network,
        unit,
        None if spacing is None else (float(spacing[0]), float(spacing[1])),
        {**training["settings"], "steps": int(training["settings"]["steps"])},
        int(training["step"]),
        training["state"],
        path,
        recipe,
    )
