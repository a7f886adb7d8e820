"""The classes of one block's points, perhaps averaged over turned views."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from hypervox import nn

from .._model import Model
from ..inputs.voxels import Inputs
from .blocks import Block
from .calibration import examples

# Whether x and y change places, and then the sign of each: the four quarter turns, and their mirror images.
VIEWS = ((0, 1, 1), (0, -1, -1), (1, -1, 1), (1, 1, -1), (0, -1, 1), (0, 1, -1), (1, 1, 1), (1, -1, -1))
PRECISIONS = ("float32", "int8")
# The head always gets this many rows, since the last bits of a matrix product depend on its shape.
_ROWS = 4096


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
        self._device = device

    def label(self, block: Block, confidence: bool) -> list[np.ndarray]:
        """The class of each of a block's own points, its code and, if `confidence`, its probability."""
        inputs = self._model.features.of_samples([block.positions], [block.fields], [block.context], self._device)
        own = self._tensor(block.own)
        classes = torch.empty_like(own)
        chances = inputs.points.new_empty(len(own) if confidence else 0)
        for rows, scores in self.scores(inputs, self._tensor(block.is_seen), own):
            count = len(classes[rows])
            classes[rows] = scores.argmax(1)[:count]
            if confidence:
                chances[rows] = scores.softmax(1).amax(1)[:count]
        codes = self._model.codes_for(classes, inputs.heights.index_select(0, own))
        return [column.cpu().numpy() for column in (classes, codes, *[chances] * confidence)]

    def scores(self, inputs: Inputs, is_seen: Tensor, wanted: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """The mean scores of a slice of the `wanted` points at a time. The last is padded to the same length."""
        is_shown = is_seen.new_zeros(len(inputs.cells)).scatter_(0, inputs.voxel_of_point, is_seen)
        shown = is_shown.nonzero()[:, 0]
        place_of_voxel = is_shown.cumsum(0) - 1
        cells = inputs.cells.index_select(0, shown)
        voxels = inputs.voxels.index_select(0, shown)
        embeddings = [
            self._network.embed(_turned_cells(cells, view), _turned(voxels, -4, view)) for view in self._views
        ]
        padded = torch.cat([wanted, wanted[-1:].expand(-len(wanted) % _ROWS)])
        places = place_of_voxel.index_select(0, inputs.voxel_of_point.index_select(0, padded))
        for start in range(0, len(padded), _ROWS):
            rows = slice(start, start + _ROWS)
            points = inputs.points.index_select(0, padded[rows])
            scores = [
                self._network.score(embedding, places[rows], _turned(points, -3, view))
                for embedding, view in zip(embeddings, self._views, strict=True)
            ]
            yield rows, scores[0] if len(scores) == 1 else sum(scores[1:], scores[0]) / len(scores)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._device)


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
