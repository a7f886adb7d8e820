"""Where features live, and which rows a layer joins, apart from the features themselves.

A `Cells` set and a `Geometry` are immutable values. `plan` makes them, with a rule for the output cells, into a `Plan`,
which convolves and pools plain tensors. Whatever is derived from a set is cached on it. All of it is safe for several
threads, and can be compiled and exported.

>>> import torch
>>> line = Cells(torch.tensor([[0, 0], [0, 1], [0, 5]]))
>>> halving = plan(line, Geometry([[0], [1]], stride=2))
>>> halving.target.coordinates.tolist(), halving.reduce(torch.ones(3, 1)).tolist()
([[0, 0], [0, 4]], [[2.0], [1.0]])
"""

from .cells import Cells, sample_cells, union
from .geometry import Geometry
from .plans import Plan, plan, transposed_plan
from .points import Points
from .rows import take_rows
from .rules import Rule, covering, spread, strided
from .sites import Sites

__all__ = [
    "Cells",
    "Geometry",
    "Plan",
    "Points",
    "Rule",
    "Sites",
    "covering",
    "plan",
    "sample_cells",
    "spread",
    "strided",
    "take_rows",
    "transposed_plan",
    "union",
]
