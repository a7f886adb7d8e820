"""The scores of one block's points, perhaps averaged over turned views."""

import copy
from collections.abc import Iterator

import numpy as np
import torch

from hypervox import nn

from .._model import Model
from ..inputs.voxels import Inputs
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
        self.device = device

    def scores(self, inputs: Inputs, is_seen: np.ndarray, wanted: np.ndarray) -> Iterator[np.ndarray]:
        """The mean scores of the `wanted` points, a few thousand at a time. The network is shown the seen points."""
        is_shown = torch.zeros(len(inputs.cells), dtype=torch.bool, device=self.device)
        is_shown[inputs.voxel_of_point] = self._tensor(is_seen)
        shown = is_shown.nonzero()[:, 0]
        place_of_voxel = is_shown.cumsum(0) - 1
        cells = inputs.cells.index_select(0, shown)
        voxels = inputs.voxels.index_select(0, shown)
        embeddings = [
            self._network.embed(_turned_cells(cells, view), _turned(voxels, -4, view)) for view in self._views
        ]
        for start in range(0, len(wanted), _ROWS):
            rows = self._tensor(np.resize(wanted[start : start + _ROWS], _ROWS))
            voxel_of_point = place_of_voxel[inputs.voxel_of_point[rows]]
            own = inputs.points.index_select(0, rows)
            scores = [
                self._network.score(embedding, voxel_of_point, _turned(own, -3, view))
                for embedding, view in zip(embeddings, self._views, strict=True)
            ]
            yield (sum(scores[1:], scores[0]) / len(scores)).cpu().numpy()[: len(wanted) - start]

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values).to(self.device)


def _turned_cells(cells: torch.Tensor, view: tuple[int, int, int]) -> torch.Tensor:
    """Cells are turned about a corner of the coarsest grid, so that every view groups them alike."""
    return cells if view == VIEWS[0] else (_turned(2 * cells + 1, 1, view) - 1) // 2


def _turned(values: torch.Tensor, first: int, view: tuple[int, int, int]) -> torch.Tensor:
    """The rows in a view, where the columns `first` and `first + 1` are x and y."""
    if view == VIEWS[0]:
        return values
    swap, x, y = view
    result = values.clone()
    result[:, first] = x * values[:, first + swap]
    result[:, first + 1] = y * values[:, first + 1 - swap]
    return result
