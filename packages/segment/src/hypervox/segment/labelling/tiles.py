"""Which scans are tiles of one survey, and the points that they lend each other."""

from collections.abc import Iterator, Sequence

import numpy as np

from hypervox import coords

from .._messages import progress_bar
from .._model import Model
from ..data.scans import Scan
from ..data.spill import Scratch, Spill
from ..inputs.grid import ALIGNMENT
from .intake import Intake
from .records import BORROWED, Records, is_in, rows_of

# Two scans that have more than this share of the smaller one's ground in common show one place twice.
_SAME_PLACE = 0.5


class Tiles:
    """Reads the scans, and keeps on disk the points that each of the `targets` needs for `overlap` voxels of context.

    Unless `always`, scans lend only within one CRS, and not if they show the same place; `.bin` scans, which are in
    their sensor's frame, never do. Nor does a damaged scan, whose error comes when it is labelled itself.
    """

    def __init__(
        self,
        scans: Sequence[Scan],
        targets: Sequence[int],
        model: Model,
        overlap: int,
        always: bool,
        scratch: Scratch,
        progress: bool,
    ) -> None:
        self._lent = Spill(scratch, Records.dtypes(model.features.field_channels))
        self._footprints = Spill(scratch, ["i4", "i4"])
        self._low = np.full((len(scans), 2), np.inf)
        self._high = np.full((len(scans), 2), -np.inf)
        self._systems = np.zeros(len(scans), int)  # a number for each CRS, and 0 for none
        self._lenders: dict[int, list[int]] = {}
        tiles = [n for n, scan in enumerate(scans) if always or not str(scan).lower().endswith(".bin")]
        if len(tiles) < 2:
            return
        self._measure(scans, tiles, model, progress)
        reach = model.features.reach(overlap)
        ring = reach - model.features.margin(overlap)  # where only the context rows are needed
        with np.errstate(invalid="ignore"):  # an empty scan reaches nowhere
            near_low = self._low // ALIGNMENT * ALIGNMENT - reach
            near_high = (self._high // ALIGNMENT + 1) * ALIGNMENT + reach
        borrowers: dict[int, list[int]] = {}
        for target in targets:
            lends = ((self._low < near_high[target]) & (self._high >= near_low[target])).all(1)
            lends[target] = False
            near = np.flatnonzero(lends)
            self._lenders[target] = (near if always else near[self._adjoin(target, near)]).tolist()
            for lender in self._lenders[target]:
                borrowers.setdefault(lender, []).append(target)
        with progress_bar("gathering context", len(borrowers), "files", shown=progress) as bar:
            for lender in sorted(borrowers):
                for records in Intake(scans[lender], model):
                    records.rows[:] = BORROWED
                    x, y, _ = records.positions.T
                    context = model.features.context_rows(records.positions)
                    for target in borrowers[lender]:
                        is_near = is_in(near_low[target] + ring, near_high[target] - ring, x, y)
                        is_near[context] = is_in(near_low[target], near_high[target], x[context], y[context])
                        self._lent.add_to((target, lender), rows_of(records.table, is_near))
                bar.update()

    def lenders_of(self, target: int) -> Sequence[int]:
        return self._lenders.get(target, ())

    def lent_to(self, target: int, *, earlier: bool) -> Iterator[Records]:
        """The records from the scans before the target, or from those after it, so as to keep a merged file's order."""
        for lender in self.lenders_of(target):
            if (lender < target) == earlier:
                yield from (Records.of_tables([table]) for table in self._lent.runs((target, lender)))

    def _measure(self, scans: Sequence[Scan], tiles: list[int], model: Model, progress: bool) -> None:
        systems: dict[tuple[object, ...] | None, int] = {None: 0}
        with progress_bar("placing tiles", len(tiles), "files", shown=progress) as bar:
            for number in tiles:
                bar.update()
                intake = Intake(scans[number], model)
                try:
                    for _ in intake:
                        pass
                except (OSError, ValueError):
                    continue
                self._low[number] = intake.footprint.low
                self._high[number] = intake.footprint.high
                # A projection's scale may differ across a survey, and with it the grid of voxels.
                grid = None if intake.crs is None else (intake.crs, *intake.voxel_edges)
                self._systems[number] = systems.setdefault(grid, len(systems))
                if intake.crs is not None:
                    self._footprints.add_to((number,), list(intake.footprint.columns.T))

    def _adjoin(self, target: int, others: np.ndarray) -> np.ndarray:
        low, high = self._low, self._high + 1
        common = (np.minimum(high[others], high[target]) - np.maximum(low[others], low[target])).clip(min=0).prod(1)
        smaller = np.minimum((high[others] - low[others]).prod(1), (high[target] - low[target]).prod())
        alike = self._systems[others] == self._systems[target]
        apart = common <= _SAME_PLACE * smaller
        # Boxes overlap too where a survey is cut along a slant, which its footprints show.
        for place in np.flatnonzero(alike & ~apart) if self._systems[target] else ():
            first, second = (np.column_stack(self._footprints.read((int(n),))) for n in (target, others[place]))
            apart[place] = (coords.lookup(first, second) >= 0).sum() <= _SAME_PLACE * min(len(first), len(second))
        return alike & apart
