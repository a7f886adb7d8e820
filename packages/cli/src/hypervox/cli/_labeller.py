"""Labelling a file of any size: sort its points into blocks on disk, label each, and read the file again."""

import argparse
import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from hypervox import io, nn, quantize

from ._blocks import Blocks
from ._checkpoint import Checkpoint, Model
from ._classes import IGNORED, codes_of
from ._console import progress, warn
from ._features import columns_of, local_cells, network_input
from ._networks import Scorer, receptive_field
from ._processes import Process
from ._scans import CHUNK, chunks_of, in_voxels, is_streamed, naming, placed_rows
from ._scores import Scores
from ._spill import Spill

_ANSWER = np.dtype([("row", "i8"), ("class", "i2")])
_SUSPICIOUS_RATIO = 20
# At this limit each point is already labelled 81 times.
_MAX_OVERLAP_IN_BLOCKS = 4


def load_model(path: Path) -> Model:
    checkpoint = Checkpoint.load(path)
    if checkpoint.step < (steps := checkpoint.settings["steps"]):
        warn(f"{path} is from step {checkpoint.step} of {steps}; `train --resume` finishes it")
    return checkpoint.model


class Labeller:
    """Labels files with a copy of a model's network, as it stands now."""

    def __init__(
        self,
        model: Model,
        process: Process,
        block_size: int,
        overlap: int | None = None,
        scratch: Path | None = None,
        skip_nan: bool = False,
        quiet: bool = True,
    ) -> None:
        self._model, self._process, self._block_size, self._scratch = model, process, block_size, scratch
        self._overlap = receptive_field(model.network) if overlap is None else overlap
        if self._overlap > _MAX_OVERLAP_IN_BLOCKS * block_size:
            least = -(-self._overlap // _MAX_OVERLAP_IN_BLOCKS)
            raise ValueError(f"an overlap of {self._overlap} voxels needs a --block-size of at least {least}")
        self._skip_nan, self._quiet = skip_nan, quiet or not process.is_first
        self._scorer = Scorer(nn.fuse(model.network)).to(process.device)

    @classmethod
    def from_options(cls, model: Model, options: argparse.Namespace, process: Process) -> "Labeller":
        return cls(
            model, process, options.block_size, options.overlap, options.scratch, options.skip_nan, options.quiet
        )

    def label(self, path: Path) -> Iterator[tuple[io.PointCloud, np.ndarray]]:
        """The file's chunks in order, each with its points' classes: `IGNORED` where there is no position."""
        features = self._model.features
        with naming(path), tempfile.TemporaryFile(dir=self._scratch) as file:
            blocks = Blocks(file, self._block_size, features.margin(self._overlap), features.field_channels)
            count = self._sort(path, blocks)
            answers = Spill(file, _ANSWER)
            with progress(f"labelling {path.name}", count, "points", hidden=self._quiet) as bar:
                for records, outside in blocks:
                    found = self._label_block(records, outside)
                    answers.add(found["row"][:, None] // CHUNK, found)
                    bar.update(len(found))
            start = 0
            with progress(f"finishing {path.name}", count, "points", hidden=self._quiet) as bar:
                for cloud in chunks_of(path):
                    yield cloud, _classes_of_rows(answers, start, start + len(cloud))
                    start += len(cloud)
                    bar.update(len(cloud))

    def check(self, paths: Sequence[Path]) -> None:
        """Try the start of each labelled file, so that a missing field is found before long work and not after."""
        for path in self._process.share(paths):
            with naming(path):
                cloud = next(chunks_of(path))
                codes_of(cloud, self._model.classes.field)
                placed = placed_rows(cloud, self._skip_nan)
                for field in self._model.features.fields:
                    field.standardised(columns_of(cloud, field.name, placed))
                if len(positions := in_voxels(cloud.xyz[placed], self._model.voxel_size)):
                    local_cells(positions)

    def evaluate(self, paths: Sequence[Path]) -> Scores:
        """Compare predictions with the files' own labels. The processes share the files, and all get the result."""
        classes = self._model.classes
        scores = Scores(classes.names)
        for path in self._process.share(paths):
            if is_streamed(path):  # it may be long, and its first point tells
                with naming(path):
                    codes_of(next(io.read_chunks(path, 1)), classes.field)
            for cloud, predicted in self.label(path):
                with naming(path):
                    scores.add(classes.indices(codes_of(cloud, classes.field)), predicted)
        scores.confusion = self._process.total(torch.from_numpy(scores.confusion)).cpu().numpy()
        if not scores.confusion.any():
            raise ValueError(f"no point to evaluate has any of the model's codes in its {classes.field!r}")
        return scores

    def scores(self, positions: np.ndarray, features: np.ndarray) -> tuple[torch.Tensor, np.ndarray]:
        """The network's scores for the voxels of some points, and each point's voxel."""
        voxels, inputs = network_input(positions, features)
        batch = quantize.batch_coordinates([voxels.coordinates]), inputs
        with torch.no_grad():
            return self._scorer(*(torch.from_numpy(part).to(self._process.device) for part in batch)), voxels.inverse

    def _sort(self, path: Path, blocks: Blocks) -> int:
        features, start, count = self._model.features, 0, 0
        squares: Counter[str] = Counter()
        with progress(f"reading {path.name}", None, "points", hidden=self._quiet) as bar:
            for cloud in chunks_of(path):
                placed = placed_rows(cloud, self._skip_nan, start)
                rows = np.arange(start, start + len(cloud))[placed]
                columns = {field.name: columns_of(cloud, field.name, placed) for field in features.fields}
                positions = in_voxels(cloud.xyz[placed], self._model.voxel_size)
                blocks.add(rows, positions, features.standardised(columns, len(rows)))
                squares.update({name: np.square(values, dtype=np.float64).sum() for name, values in columns.items()})
                start, count = start + len(cloud), count + len(rows)
                bar.update(len(cloud))
        for field in features.fields if count else ():
            here, trained = math.sqrt(squares[field.name] / count), math.hypot(*field.mean, *field.deviation)
            if max(here, trained) > _SUSPICIOUS_RATIO * min(here, trained):
                warn(
                    f"{path}: {field.name!r} is about {here:.3g} here but was {trained:.3g} in training; "
                    "if it is unrecorded or on another scale, the labels will be poor"
                )
        return count

    def _label_block(self, records: np.ndarray, outside: np.ndarray) -> np.ndarray:
        features = self._model.features.of_points(records["position"], records["fields"])
        seen = np.flatnonzero(outside <= self._overlap)
        scores, voxel_of_point = self.scores(records["position"][seen], features.take(seen, 0))
        own = outside[seen] == 0
        found = np.empty(np.count_nonzero(own), _ANSWER)
        found["row"] = records["row"][seen[own]]
        found["class"] = scores.argmax(1).cpu().numpy()[voxel_of_point[own]]
        return found


def _classes_of_rows(answers: Spill, start: int, stop: int) -> np.ndarray:
    """`start` is a multiple of `CHUNK`, and so is `stop` unless the file ends there."""
    classes = np.full(stop - start, IGNORED, np.int16)
    for chunk in range(start // CHUNK, -(-stop // CHUNK)):
        for run in answers.runs((chunk,)):
            classes[run["row"] - start] = run["class"]
    return classes
