"""The model that a run starts from: a new one, another run's, or its own after a kill."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._model import Model
from .._networks import SMALL
from ..data.classes import Classes, ClassMap
from ..data.scans import Scan
from ..recipes.current import Recipe
from .census import Census


@dataclass(frozen=True)
class Wishes:
    """What the caller asked of the model. None leaves a choice open."""

    voxel_size: float | None
    classes: ClassMap | None
    rest: str | None
    label_field: str | None
    features: list[str] | None
    architecture: str | None

    def classes_or(self, field: str, known: Classes) -> Classes:
        if self.classes:
            return Classes.of(field, self.classes, self.rest)
        return Classes.of(field, zip(known.names, known.codes, strict=True), self.rest or known.rest)


def new_model(wishes: Wishes, scans: Sequence[Scan], progress: bool) -> Model:
    if wishes.voxel_size is None:
        raise ValueError("give `voxel_size`, or a model to fine-tune as `start`")
    if wishes.rest is not None and not wishes.classes:
        raise ValueError("`rest` takes the codes that `classes` leaves out, so give those too")
    census = Census(wishes.label_field, wishes.features).take(scans, progress)
    classes = Classes.of(str(census.label_field), wishes.classes, wishes.rest) if wishes.classes else census.each_code()
    features = census.features()
    architecture = wishes.architecture or SMALL
    network = Recipe().network(architecture, features, len(classes))
    return Model(architecture, wishes.voxel_size, features, classes, network, census.unit)


def model_to_tune(start: Model, wishes: Wishes, scans: Sequence[Scan], progress: bool) -> Model:
    """A copy of `start`. A class of the same name, or else one that shares a code, lends a new class its weights."""
    for name, own in (("features", start.features.names), ("architecture", start.architecture)):
        if getattr(wishes, name) not in (None, own):
            raise ValueError(f"fine-tuning keeps the model's `{name}`, {own}; it cannot be {getattr(wishes, name)}")
    census = Census(wishes.label_field, []).take(scans, progress, start.classes.field)
    classes = wishes.classes_or(str(census.label_field), start.classes)
    old = start.classes
    if classes.field in start.features.names:
        raise ValueError(f"{classes.field!r} is one of the model's features, so it cannot hold the labels too")
    network = start.recipe.network(start.architecture, start.features, len(classes))
    weights = start.network.state_dict()
    shapes = network.state_dict()
    fresh = copy.deepcopy(network.class_weights())
    network.load_state_dict({name: w for name, w in weights.items() if w.shape == shapes[name].shape}, strict=False)
    for row, (name, codes) in enumerate(zip(classes.names, classes.codes, strict=True)):
        related = [number for number, own in enumerate(old.codes) if set(own) & set(codes)]
        related = [old.names.index(name)] if name in old.names and not name.lstrip("-").isdecimal() else related
        for new, first, learnt in zip(network.class_weights(), fresh, start.network.class_weights(), strict=True):
            new[row] = learnt[related].mean(0) if related else first[row]
    # A voxel size that is given is in the scans' unit.
    units = (start.unit, census.unit) if wishes.voxel_size is None else (census.unit, start.unit)
    unit = None if "unit" in start.recipe.absent else units[0] or units[1]
    voxel_size = wishes.voxel_size or start.voxel_size
    return Model(start.architecture, voxel_size, start.features, classes, network, unit, recipe=start.recipe)


def check_resumable(saved: Model, wishes: Wishes, settings: dict[str, Any]) -> None:
    """Refuse whatever differs from the saved run. What is not given is taken from it."""
    classes = wishes.classes_or(wishes.label_field or saved.classes.field, saved.classes)
    asked = {**vars(wishes), **replace(saved, classes=classes).description(), **settings}
    asked |= {name: getattr(wishes, name) for name in ("voxel_size", "features", "architecture")}
    then = {**saved.description(), **saved.settings}
    if list(then["classes"]) != list(asked["classes"]):
        then["classes"] = list(then["classes"])
        asked["classes"] = list(asked["classes"])
    for name, value in asked.items():
        if value is not None and then.get(name) != value:
            raise refusal(saved, f"{name.replace('_', ' ')} {then.get(name)}, not {value}")


def refusal(saved: Model, change: str) -> ValueError:
    advice = "repeat it as it was, or choose another `out`, or give `overwrite` in place of `resume`"
    return ValueError(f"{saved.path}: cannot resume a run that had {change}; {advice}")
