"""2.1's settings. Only `kmap_mode` and `downsample_mode` change results: the rest tune the original's kernels."""

import warnings
from enum import Enum
from typing import Any, TypeAlias

__all__ = [
    "ConvMode",
    "Dataflow",
    "clear_global_conv_config",
    "get_conv_mode",
    "get_default_conv_config",
    "get_downsample_mode",
    "get_global_conv_config",
    "get_kmap_mode",
    "set_conv_mode",
    "set_downsample_mode",
    "set_global_conv_config",
    "set_kmap_mode",
]

Settings: TypeAlias = dict[str, Any]


class Dataflow(Enum):
    """The original's kinds of kernel. All give the same here."""

    ImplicitGEMM = 0
    GatherScatter = 1
    FetchOnDemand = 2
    CodedCSR = 3


class ConvMode(Enum):
    """The original's presets for speed. All give the same here."""

    mode0 = 0
    mode1 = 1
    mode2 = 2


class AttributeDict(Settings):
    """A dictionary whose entries are also attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the configuration has no {name}")
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def copy(self) -> "AttributeDict":
        return AttributeDict(self)


_CHOICES = {"kmap_mode": ("hashmap_on_the_fly", "hashmap"), "downsample_mode": ("spconv", "minkowski")}
_default = AttributeDict(
    dataflow=Dataflow.ImplicitGEMM,
    ifsort=False,
    kmap_mode="hashmap_on_the_fly",
    downsample_mode="spconv",
    split_mask_num=1,
    split_mask_num_bwd=3,
    epsilon=0.0,
    mm_thresh=0,
    FOD_fusion=True,
)
_global: Settings | None = None
_conv_mode = ConvMode.mode0


def get_default_conv_config(conv_mode: ConvMode = ConvMode.mode0, training: bool = False) -> AttributeDict:
    """The settings that serve if there are no others. It is one shared object, so an edit takes effect at once."""
    return _default


def get_global_conv_config() -> Settings | None:
    """The settings of the layers that have none of their own, if any were set."""
    return _global


def set_global_conv_config(conv_config: Settings) -> None:
    """Set them. Missing entries are filled from the default."""
    global _global
    for name, value in _default.items():
        conv_config.setdefault(name, value)
    _global = conv_config


def clear_global_conv_config() -> None:
    """Go back to the default."""
    global _global
    _global = None


def checked(name: str, value: str) -> str:
    if value not in _CHOICES[name]:
        raise ValueError(f"{name} must be one of {_CHOICES[name]}, not {value!r}")
    return value


def setting(name: str, own: Settings | None = None) -> str:
    """A mode: the layer's own, or else the global one, or else the default."""
    config = own if own is not None else _global if _global is not None else _default
    return checked(name, config[name] if name in config else _default[name])


def _ignore(name: str, value: str) -> None:
    if checked(name, value) != setting(name):
        advice = f"set conv_config.get_default_conv_config().{name} instead"
        warnings.warn(f"set_{name} has no effect, as in torchsparse's last version: {advice}", stacklevel=3)


def set_kmap_mode(kmap_mode: str) -> None:
    """Has no effect, as in the original, and warns if that matters. Set `kmap_mode` on a configuration."""
    _ignore("kmap_mode", kmap_mode)


def set_downsample_mode(downsample_mode: str) -> None:
    """Has no effect, as in the original, and warns if that matters. Set `downsample_mode` on a configuration."""
    _ignore("downsample_mode", downsample_mode)


def get_kmap_mode() -> str:
    """The `kmap_mode` in force."""
    return setting("kmap_mode")


def get_downsample_mode() -> str:
    """The `downsample_mode` in force."""
    return setting("downsample_mode")


def set_conv_mode(conv_mode: ConvMode | int) -> None:
    """Choose a preset, which changes nothing here."""
    global _conv_mode
    _conv_mode = ConvMode(conv_mode)


def get_conv_mode() -> ConvMode:
    """The preset last chosen."""
    return _conv_mode
