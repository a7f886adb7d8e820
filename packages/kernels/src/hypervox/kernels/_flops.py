"""The operators' formulas for `torch.utils.flop_counter`.

That module imports Triton, which a program on a CPU should not pay for. So the formulas wait until something else has
imported it and an operator then runs through the dispatcher, as every counted call does.
"""

import gc
import sys
from collections.abc import Callable

from torch import Tensor

from .internals import Operator

_waiting: dict[object, Callable[..., int]] = {}


def holds_values(tensor: Tensor) -> bool:
    """False for the stand-ins of a trace, for which a formula can only take every neighbour as present."""
    return type(tensor) is Tensor and not tensor.is_meta


def register(operator: Operator, formula: Callable[..., int] | None) -> None:
    """`formula` takes the operator's arguments. Without one, the operator counts 0, as torch's pooling does."""
    _waiting[operator.overloadpacket] = lambda *inputs, out_val=None: formula(*inputs) if formula else 0


def hand_over() -> None:
    """Give torch the formulas that wait, if its counter has been imported."""
    if not _waiting or "torch.utils.flop_counter" not in sys.modules:
        return
    from torch.utils.flop_counter import FlopCounterMode, flop_registry

    # A counter copies the registry when it is constructed, and torch keeps no list of counters.
    related = gc.get_referrers(FlopCounterMode, *FlopCounterMode.__subclasses__())
    copies = [counter.flop_registry for counter in related if isinstance(counter, FlopCounterMode)]
    for registry in (flop_registry, *copies):
        registry.update(_waiting | registry)  # A formula of the user's own stays.
    _waiting.clear()
