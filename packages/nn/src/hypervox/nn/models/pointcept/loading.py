"""From a checkpoint and a configuration to the network."""

import dataclasses
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from .design import Settings, Sizes, Stage
from .names import pointcept_views
from .network import PointceptTransformer

_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")  # Of DistributedDataParallel and of torch.compile.
_CONDITION = re.compile(r"(?<!\.down)\.norm\.(\d+)(?=\.\w+$)")  # PDNorm has a list of norms, one for each data set.
_STEM = "embedding.stem.conv.weight"

# A piece of a weight's name, and the variant that it gives away.
_UNSUPPORTED_WEIGHTS = {
    ".rpe.": "relative position encoding (enable_rpe) is not supported",
    ".modulation.": "adaptive PDNorm (pdnorm_adaptive) is not supported",
    "embedding.stem.linear.": "PT-v3m2 (Sonata) and later are not supported, only PT-v3m1",
}
# Arguments of PT-v3m1 that are supported at one value only.
_FIXED = {
    "type": "PT-v3m1",
    "pre_norm": True,
    "qk_scale": None,
    "proj_drop": 0.0,
    "enable_rpe": False,
    "pdnorm_adaptive": False,
    "pdnorm_affine": True,
    "pdnorm_decouple": True,
}
# Arguments that change only Pointcept's rounding, or that every block's weights tell.
_IGNORED = ("upcast_attention", "upcast_softmax", "mlp_ratio", "qkv_bias", "pdnorm_bn", "pdnorm_ln")

Weights = dict[str, Tensor]


def _weights(checkpoint: object) -> Weights:
    if not isinstance(checkpoint, Mapping):
        raise TypeError(f"state_dict must map names to tensors, but is a {type(checkpoint).__name__}")
    if "state_dict" in checkpoint:
        return _weights(checkpoint["state_dict"])
    for name, value in checkpoint.items():
        if not isinstance(value, Tensor):
            raise TypeError(f"state_dict must map names to tensors, but {name!r} is a {type(value).__name__}")
        for piece, variant in _UNSUPPORTED_WEIGHTS.items():
            if piece in name:
                raise NotImplementedError(f"{variant}, and the weights have {name}")
    return {_WRAPPERS.sub("", name): value for name, value in checkpoint.items()}


def _for_condition(weights: Weights, settings: Settings) -> Weights:
    """The weights with a plain norm in place of each PDNorm."""
    places = {name: int(found[1]) for name in weights if (found := _CONDITION.search(name))}
    if not places:
        return weights
    conditions = list(settings.pdnorm_conditions)
    count = max(places.values()) + 1
    if count != len(conditions):
        raise ValueError(f"the weights have PDNorm for {count} data sets, but pdnorm_conditions is {conditions}")
    if settings.condition not in conditions:
        raise ValueError(
            f"the weights have PDNorm, as in {min(places)}, so condition must be one of the pdnorm_conditions "
            f"{conditions}, not {settings.condition!r}"
        )
    chosen = conditions.index(settings.condition)
    return {_CONDITION.sub("", name): value for name, value in weights.items() if places.get(name, chosen) == chosen}


def _under(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}


def _count(weights: Weights, word: str) -> int:
    """How many of `word`0, `word`1 and so on begin the names."""
    return len({found[0] for name in weights if (found := re.match(rf"{word}\d+\.", name))})


def _width(tensors: Iterable[Tensor]) -> int:
    """The commonest first size, so that one misshapen weight gets the blame, and not all that disagree with it."""
    return statistics.mode([value.shape[0] for value in tensors if value.dim() and len(value)] or [1])


def _stage(backbone: Weights, side: Literal["enc", "dec"], level: int) -> Stage:
    weights = _under(backbone, f"{side}.{side}{level}.")
    hidden = [value for name, value in weights.items() if ".fc1." in name]
    hidden += [value.transpose(0, -1) for name, value in weights.items() if name.endswith(".fc2.weight")]
    channels = _width((weights or _under(backbone, "embedding.")).values())
    return Stage(channels, _count(weights, "block"), _width(hidden))


def _sizes(weights: Weights) -> Sizes:
    backbone = _under(weights, "backbone.") or weights
    if _STEM not in backbone or backbone[_STEM].dim() != 5:
        found = ", ".join(list(weights)[:3]) or "nothing"
        raise ValueError(f"the weights are no PT-v3m1's: they lack a 5-D {_STEM}, and begin with {found}")
    finest_is_bare = not _under(backbone, "enc.enc0.")  # The finest level has no pooling, and may have no blocks.
    levels = _count(_under(backbone, "enc."), "enc") + finest_is_bare
    encoder = [_stage(backbone, "enc", level) for level in range(levels)]
    decoder = [_stage(backbone, "dec", level) for level in range(levels - 1)] if _under(backbone, "dec.") else []
    qkv_bias = any(name.endswith("qkv.bias") for name in backbone)
    sizes = Sizes(backbone[_STEM].shape[-1], encoder, decoder, qkv_bias, head=None, classes=0)
    if last := _under(weights, "seg_head."):
        return sizes._replace(head="seg_head", classes=_width(last.values()))
    if last := _under(weights, "cls_head.8."):
        return sizes._replace(head="cls_head", classes=_width(last.values()))
    return sizes


def _settings(config: Mapping[str, Any]) -> Settings:
    for name, value in _FIXED.items():
        if config.get(name, value) != value:
            raise NotImplementedError(f"{name}={config[name]!r} is not supported, only {value!r}")
    return Settings(
        **{field.name: config[field.name] for field in dataclasses.fields(Settings) if field.name in config}
    )


def _check_config(config: Mapping[str, object], sizes: Sizes) -> None:
    """The arguments that are no settings must agree with the weights."""
    told: dict[str, object] = {"in_channels": sizes.in_channels}
    told["enc_mode"] = told["cls_mode"] = not sizes.decoder
    for side, stages in (("enc", sizes.encoder), ("dec", sizes.decoder)):
        told[f"{side}_depths"] = [stage.depth for stage in stages]
        told[f"{side}_channels"] = [stage.channels for stage in stages]
    known = {*told, *_FIXED, *_IGNORED, *(field.name for field in dataclasses.fields(Settings))}
    if unknown := [name for name in config if name not in known]:
        raise TypeError(f"PT-v3m1 has no argument {', '.join(unknown)}; it has {', '.join(sorted(known))}")
    for name, value in config.items():
        given = list(value) if isinstance(value, Sequence) else value
        if told.get(name, []) not in ([], given):  # With no decoder, Pointcept ignores that one's sizes.
            raise ValueError(f"{name} is {value}, but in the weights it is {told[name]}")


def _check_fit(weights: Weights, views: Weights) -> None:
    faults = {
        "misshapen": [
            f"{name} is {tuple(weights[name].shape)} in place of {tuple(view.shape)}"
            for name, view in views.items()
            if name in weights and weights[name].shape != view.shape
        ],
        "missing": [name for name in views if name not in weights and not name.endswith(".num_batches_tracked")],
        "unexpected": [name for name in weights if name not in views],
    }
    lines = [
        f"{len(names)} {kind}: {', '.join(names[:20])}{', ...' if names[20:] else ''}"
        for kind, names in faults.items()
        if names
    ]
    if _under(weights, "backbone.") and any(not name.startswith("backbone.") for name in faults["unexpected"]):
        lines.append("The only heads are seg_head and cls_head. For the features, pass the backbone's weights alone.")
    if lines:
        raise ValueError("\n".join(["the weights do not fit a PT-v3m1", *lines]))


def load(checkpoint: Mapping[str, object], config: Mapping[str, object]) -> PointceptTransformer:
    settings = _settings(config)
    weights = _for_condition(_weights(checkpoint), settings)
    sizes = _sizes(weights)
    _check_config(config, sizes)
    with torch.device("meta"):  # Every value comes from the weights, so none is drawn.
        network = PointceptTransformer(sizes, settings)
    views = pointcept_views(network.to_empty(device=torch.get_default_device()))
    if sizes.head is None and _under(weights, "backbone."):
        views = {f"backbone.{name}": view for name, view in views.items()}
    _check_fit(weights, views)
    for name, view in views.items():
        view.copy_(weights[name].detach() if name in weights else torch.tensor(0))
    return network.eval()
