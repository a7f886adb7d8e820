"""Where features live, and which rows a layer joins, apart from the features themselves.

A `Cells` set and a `Geometry` are immutable values. `plan` makes them, with a rule for the output cells, into a `Plan`,
which convolves and pools plain tensors. Whatever is derived from a set is cached on it. All of it is safe for several
threads. All but `Timelines`, whose shapes depend on the data, can be compiled whole and exported.

>>> import torch
>>> line = Cells(torch.tensor([[0, 0], [0, 1], [0, 5]]))
>>> halving = plan(line, Geometry([[0], [1]], stride=2))
>>> halving.target.coordinates.tolist(), halving.reduce(torch.ones(3, 1)).tolist()
([[0, 0], [0, 4]], [[2.0], [1.0]])
"""

from .._arguments import PerAxis, per_axis
from .cells import Cells, sample_cells, samples, union
from .curves import curve_order
from .geometry import Geometry
from .groups import Groups, patches, patches_along, whole_samples, windows
from .neighbours import Neighbours, neighbours
from .placement import Placement
from .plans import Plan, plan, transposed_plan
from .points import Points
from .rows import take_rows
from .rules import Rule, covering, spread, strided
from .sites import Sites
from .snapshot import Snapshot
from .timelines import Timelines, timelines

__all__ = [
    "Cells",
    "Geometry",
    "Groups",
    "Neighbours",
    "PerAxis",
    "Placement",
    "Plan",
    "Points",
    "Rule",
    "Sites",
    "Snapshot",
    "Timelines",
    "covering",
    "curve_order",
    "neighbours",
    "patches",
    "patches_along",
    "per_axis",
    "plan",
    "sample_cells",
    "samples",
    "spread",
    "strided",
    "take_rows",
    "timelines",
    "transposed_plan",
    "union",
    "whole_samples",
    "windows",
]
