"""The operators' formulas for `torch.utils.flop_counter`.

That module imports Triton, which a program on a CPU should not pay for. So the formulas wait until something else
imports it.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from torch import Tensor

_COUNTER = "torch.utils.flop_counter"
_waiting: list[tuple[Any, Callable[..., int]]] = []


def holds_values(tensor: Tensor) -> bool:
    """False for the stand-ins of a trace, for which a formula can only take every neighbour as present."""
    return type(tensor) is Tensor and not tensor.is_meta


def register_flops(operator: Any, formula: Callable[..., int] | None) -> None:
    """`formula` takes the operator's arguments. Without one, the operator counts 0, as torch's pooling does."""
    _waiting.append((operator.overloadpacket, lambda *inputs, out_val=None: formula(*inputs) if formula else 0))
    if _COUNTER in sys.modules:
        _hand_over(sys.modules[_COUNTER])


def _hand_over(counter: ModuleType) -> None:
    while _waiting:
        operator, formula = _waiting.pop()
        counter.register_flop_formula(operator, get_raw=True)(formula)


class _CounterFinder:
    """Finds the counter's module as Python would, and hands it the formulas once it has run."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name == _COUNTER else None
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                _hand_over(module)

            spec.loader.exec_module = execute_and_register
        return spec


if _COUNTER not in sys.modules:
    sys.meta_path.insert(0, _CounterFinder())
