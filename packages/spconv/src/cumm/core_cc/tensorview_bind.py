"""The activation that a pickled spconv layer names."""

from dataclasses import dataclass
from typing import ClassVar

_NAMES = ("None_", "ReLU", "Sigmoid", "LeakyReLU")


@dataclass(unsafe_hash=True)
class Activation:
    """What a convolution applies to its result. Not an `enum.Enum`: pickles make it blank and then set its value."""

    None_: ClassVar["Activation"]
    ReLU: ClassVar["Activation"]
    Sigmoid: ClassVar["Activation"]
    LeakyReLU: ClassVar["Activation"]
    value: int = 0

    @property
    def name(self) -> str:
        return _NAMES[self.value]

    def __getstate__(self) -> int:
        return self.value

    def __setstate__(self, value: int) -> None:
        self.value = value

    def __repr__(self) -> str:
        return f"Activation.{self.name}"


for _value, _name in enumerate(_NAMES):
    setattr(Activation, _name, Activation(_value))
