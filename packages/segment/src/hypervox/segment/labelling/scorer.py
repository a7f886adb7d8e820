"""The classes of one block's points, perhaps averaged over turned views."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hypervox import kernels, nn

from .._model import Model
from ..inputs.voxels import Inputs
from .blocks import Block
from .calibration import examples
from .heap import trim_heap

# Whether x and y change places, and then the sign of each: the four quarter turns, and their mirror images.
VIEWS = ((0, 1, 1), (0, -1, -1), (1, -1, 1), (1, 1, -1), (0, -1, 1), (0, 1, -1), (1, 1, 1), (1, -1, -1))
PRECISIONS = ("float32", "int8")
# The head always gets this many rows, since the last bits of a matrix product depend on its shape.
_ROWS = 4096


class Prepared(NamedTuple):
    """The rows of a block's own points, and the inputs for them alone, padded to a multiple of `_ROWS` points."""

    rows: np.ndarray
    inputs: Inputs


class Scorer:
    """Scores with a copy of a network, as it stands now."""

    def __init__(self, model: Model, views: int, precision: str, device: torch.device) -> None:
        self._network = copy.deepcopy(model.network).eval()
        if precision == "int8":
            # The inputs are bounded, and with clipping a point's scores do not depend on the rest of its block.
            self._network.backbone = nn.to_int8(self._network.backbone.cpu(), examples(model.features), clip=True)
        else:
            self._network.backbone = nn.fuse(self._network.backbone)
        self._network.to(device).requires_grad_(False)
        self._views = VIEWS[:views]
        self._model = model
        self.device = device

    def prepare(self, block: Block) -> Prepared:
        """What the network and the head need of a block, on the device. The rest can be freed before they run."""
        inputs = self._model.features.of_samples([block.positions], [block.fields], [block.context], self.device)
        is_seen = self._tensor(block.is_seen)
        is_shown = is_seen.new_zeros(len(inputs.cells)).scatter_(0, inputs.voxel_of_point, is_seen)
        shown = is_shown.nonzero()[:, 0]
        place_of_voxel = is_shown.cumsum(0) - 1
        own = self._tensor(np.pad(block.own, (0, -len(block.own) % _ROWS), "edge"))
        needed = Inputs(
            inputs.cells.index_select(0, shown),
            inputs.voxels.index_select(0, shown),
            place_of_voxel.index_select(0, inputs.voxel_of_point.index_select(0, own)),
            inputs.points.index_select(0, own),
            inputs.heights.index_select(0, own),
        )
        return Prepared(block.rows, needed)

    def label(self, block: Prepared, confidence: bool) -> list[np.ndarray]:
        """The row of each of a block's own points, its class, its code and, if `confidence`, its probability."""
        # Features live on the heap, and the network in the kernels' pool. Neither can use the other's idle pages.
        trim_heap()
        inputs = block.inputs
        classes = torch.empty_like(inputs.voxel_of_point)
        chances = inputs.points.new_empty(len(classes) if confidence else 0)
        for rows, scores in self.scores(inputs):
            classes[rows] = scores.argmax(1)
            if confidence:
                chances[rows] = scores.softmax(1).amax(1)
        kernels.empty_cache()
        columns = [classes, self._model.codes_for(classes, inputs.heights), *[chances] * confidence]
        return [block.rows, *(column[: len(block.rows)].cpu().numpy() for column in columns)]

    def scores(self, inputs: Inputs) -> Iterator[tuple[slice, Tensor]]:
        """The mean scores over the views, for a slice of the points at a time."""
        embeddings = [
            self._network.embed(_turned_cells(inputs.cells, view), _turned(inputs.voxels, -4, view))
            for view in self._views
        ]
        for start in range(0, len(inputs.points), _ROWS):
            rows = slice(start, start + _ROWS)
            scores = [
                self._network.score(embedding, inputs.voxel_of_point[rows], _turned(inputs.points[rows], -3, view))
                for embedding, view in zip(embeddings, self._views, strict=True)
            ]
            yield rows, scores[0] if len(scores) == 1 else sum(scores[1:], scores[0]) / len(scores)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)


def _turned_cells(cells: Tensor, view: tuple[int, int, int]) -> Tensor:
    """Cells are turned about a corner of the coarsest grid, so that every view groups them alike."""
    return cells if view == VIEWS[0] else (_turned(2 * cells + 1, 1, view) - 1) // 2


def _turned(values: Tensor, first: int, view: tuple[int, int, int]) -> Tensor:
    """The rows in a view, where the columns `first` and `first + 1` are x and y."""
    if view == VIEWS[0]:
        return values
    swap, x, y = view
    result = values.clone()
    result[:, first] = x * values[:, first + swap]
    result[:, first + 1] = y * values[:, first + 1 - swap]
    return result
