"""Labelling and scoring with a model."""

import hashlib
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import torch

from hypervox import io

from .._messages import check_whole, naming, warn
from .._model import Model
from .._networks import receptive_field
from .._processes import Process
from .._scores import Scores
from ..data.classes import IGNORED, whole_codes
from ..data.destinations import OUTPUT_ENDINGS, check_outputs, outputs_for
from ..data.file_kinds import PICTURE_SUFFIXES
from ..data.scans import Scan, Scans, find_scans
from ..inputs.grid import local_cells
from .delivery import Delivery
from .intake import Intake
from .job import Job, Task
from .passes import Passes
from .reference import check_labelled, reference_of, warn_of_absent_classes
from .scorer import PRECISIONS, VIEWS, Scorer
from .unfinished import Unfinished

# At this limit each point is already labelled 81 times.
_MAX_OVERLAP_IN_BLOCKS = 4
# The small network sees no farther, and takes any size of block.
_ALWAYS_ALLOWED = 80
_JOINS = ("auto", "always", "never")


class Labeller:
    """Labels scans of any size, block by block, with a copy of a model's network as it stands now.

    Withheld points, and LAS noise (7 and 18) unless the model has those codes, take no part and keep their class.
    So, in a result, do the codes that the model has no class for.
    Under `torchrun`, `label_files` and `evaluate` deal the scans out among the processes.

    Args:
        model: A model, or what `Model.load` takes.
        views: How many turned and mirrored views to average, from 1 to 8.
        join: Whether scans that are given together lend each other context, so as to get the labels of their merged
            file: `"always"`, `"never"`, or with `"auto"` where they adjoin in one CRS.
        precision: `"float32"`, or `"int8"` for a faster network whose labels differ a little.
        block_size: The side of a block in voxels, which bounds the memory.
        overlap: The context round a block, in voxels. The default, the receptive field, gives the labels of one pass.
        device: `"cpu"`, `"cuda"` or `"cuda:N"`. By default, CUDA if there is one.
        scratch: The folder in which points wait. By default, the temporary folder.
        progress: Show progress bars.

    Example:
        >>> from hypervox import segment
        >>> scene = segment.synthetic_scene(0, side=24, density=4)
        >>> model = segment.train(scene, 0.5, steps=2)
        >>> list(Labeller(model).label(scene, field="predicted", confidence=True).fields)
        ['intensity', 'classification', 'predicted', 'confidence']
    """

    def __init__(
        self,
        model: Model | str | os.PathLike[str],
        *,
        views: int = 1,
        join: str = "auto",
        precision: str = "float32",
        block_size: int = 512,
        overlap: int | None = None,
        device: str | torch.device | None = None,
        scratch: str | os.PathLike[str] | None = None,
        progress: bool = False,
    ) -> None:
        if not isinstance(model, Model):
            model = Model.load(model)
            if model.step < (steps := model.settings["steps"]):
                warn(f"{model.path} is from step {model.step} of {steps}; training with `resume` finishes it")
        overlap = receptive_field(model.network) if overlap is None else overlap
        check_whole("views", views, 1, len(VIEWS))
        check_whole("block_size", block_size, 16, 2**24)
        check_whole("overlap", overlap, 0, 4096)
        if overlap > max(_MAX_OVERLAP_IN_BLOCKS * block_size, _ALWAYS_ALLOWED):
            least = -(-overlap // _MAX_OVERLAP_IN_BLOCKS)
            raise ValueError(f"an overlap of {overlap} voxels needs a `block_size` of at least {least}")
        for name, value, choices in (("join", join, _JOINS), ("precision", precision, PRECISIONS)):
            if value not in choices:
                raise ValueError(f"`{name}` must be one of {', '.join(choices)}, not {value!r}")
        self._model = model
        self._process = Process.current(device)
        scorer = Scorer(model, views, precision, self._process.device)
        is_exact = overlap >= receptive_field(model.network) and not model.architecture.startswith("PointTransformer")
        progress = progress and self._process.is_first
        self._passes = Passes(model, scorer, block_size, overlap, is_exact, join, scratch, progress)
        self._settings = {"model": _digest(model), "`views`": int(views), "`precision`": precision, "`join`": join}
        self._settings |= {"`overlap`": int(overlap), "`block_size`": None if is_exact else int(block_size)}

    @property
    def is_first(self) -> bool:
        """Whether this is the only process, or the first of `torchrun`'s: the one that should print the scores."""
        return self._process.is_first

    def label(
        self,
        scan: io.PointCloud | Scan | str | os.PathLike[str],
        *,
        field: str | None = None,
        keep: Iterable[int] = (),
        relabel: bool = False,
        confidence: bool = False,
    ) -> io.PointCloud:
        """A new cloud with every point of a scan, in order, changed only in its class.

        Args:
            scan: A cloud, a file or a `Scan`.
            field: The field that gets the classes. By default, the one that the model was trained on.
            keep: Codes to preserve, though the model has a class for them. Their points still serve as context.
            relabel: Replace also the codes that the model has no class for, such as water and bridges.
            confidence: Add the field `confidence`: the probability of the class given, or 0 where one was kept.
        """
        delivery = self._delivery(field, keep, relabel, confidence)
        scan = scan if isinstance(scan, Scan) else Scan(scan)
        whole = replace(scan, source=scan.read())
        with naming(scan), self._passes.tiles([], []) as tiles:
            (answers,) = self._passes.answers(whole, tiles, 0, confidence)
            return delivery.labelled(delivery.unprotected(answers))

    def label_files(
        self,
        scans: Scans,
        out: str | os.PathLike[str],
        *,
        format: str | None = None,
        field: str | None = None,
        keep: Iterable[int] = (),
        relabel: bool = False,
        confidence: bool = False,
        plot: bool | str | os.PathLike[str] = False,
        resume: bool = False,
        overwrite: bool = False,
        report: Callable[[str], object] | None = None,
    ) -> list[Path]:
        """Label scans into files, atomically and in bounded memory, and return the files' paths.

        Args:
            scans: Files, folders or `Scan`s.
            out: The file to write; or a folder, if it exists, ends in a slash or has to take several.
            format: For a folder: `las`, `laz`, `ply`, `pcd`, `csv`, `label` or `lidarseg`. By default each input's, or
                PLY if that cannot be written; but SemanticKITTI's and nuScenes' folders get their own label files.
            field: As for `label`.
            keep: As for `label`.
            relabel: As for `label`.
            confidence: As for `label`.
            plot: Draw each result beside its file, or the only one into this picture.
            resume: Keep the results that are there already, and write the others. All the scans still lend context.
            overwrite: Replace results that exist. With `resume`, only those that the stopped run had yet to replace.
            report: Is called with a line for each file written.

        Raises:
            FileExistsError: A result exists, and neither `resume` nor `overwrite` is given. Nothing was written.
            io.FileFormatError: Some of several scans could not be labelled. Each got a warning, and the rest are done.
        """
        delivery = self._delivery(field, keep, relabel, confidence)
        scans = find_scans(scans)
        if not isinstance(plot, bool) and len(scans) > 1:
            raise ValueError("one picture cannot show several scans; give `plot` no name, and each gets its own")
        outputs = outputs_for(scans, out, format)
        inputs = [self._model.path, *(scan.path for scan in scans)]
        pictures = [path.with_suffix(".png") if plot is True else Path(plot) if plot else None for path in outputs]
        check_outputs(outputs, inputs, OUTPUT_ENDINGS, overwrite=True)  # the job knows which may exist
        check_outputs(pictures, inputs, PICTURE_SUFFIXES, overwrite=True)
        for output in outputs:
            delivery.check_output(output)
        settings = {f"`{name}`": getattr(delivery, name) for name in ("field", "relabel", "confidence")}
        settings |= {"`keep`": sorted(delivery.keep), "`unit`": sorted({str(scan.unit) for scan in scans})}
        note = Unfinished(Path(out) if len(scans) > 1 else None, self._settings | settings)
        tasks = list(map(Task, scans, outputs, pictures))
        Job(tasks, self._passes, delivery, self._process, overwrite, report or (lambda _: None)).run(note, resume)
        return outputs

    def evaluate(self, scans: Scans, *, remarks: bool = True) -> Scores:
        """Compare predictions with the scans' own labels. Code 0 in a classification is no label, and is left out.

        Args:
            scans: Files, folders, clouds or `Scan`s. One that has no label at all is refused.
            remarks: Warn if they have no point of one of the model's classes.
        """
        scans = find_scans(scans)
        classes = self._model.classes
        own = Scores(classes)
        scores = Scores(classes)
        share = self._process.share(range(len(scans)))
        with self._process.connected():
            for number in share:
                check_labelled(scans[number], classes)
            with self._passes.tiles(scans, share) as tiles:
                for number in share:
                    for answers in self._passes.answers(scans[number], tiles, number, confidence=False):
                        with naming(scans[number]):
                            done = answers.classes != IGNORED
                            own.add(reference_of(answers.cloud, classes)[done], answers.codes[done])
            for part in self._process.gathered(own):
                scores += part
        if not scores.confusion.any():
            raise ValueError(f"no point to evaluate has any of the model's codes in its {classes.field!r}")
        if remarks and self.is_first:
            warn_of_absent_classes(scores)
        return scores

    def check(self, scans: Scans) -> None:
        """Try the start of each labelled scan, so that a missing field is found before long work and not after."""
        for scan in self._process.share(find_scans(scans)):
            check_labelled(scan, self._model.classes)
            with naming(scan):
                if len(positions := next(iter(Intake(scan, self._model))).positions):
                    local_cells(positions)

    def _delivery(self, field: str | None, keep: Iterable[int], relabel: bool, confidence: bool) -> Delivery:
        classes = self._model.classes
        field = classes.field if field is None else field
        return Delivery(classes, field, whole_codes("keep", keep), bool(relabel), bool(confidence))


def _digest(model: Model) -> str:
    """The same for copies of a model, under any name."""
    digest = hashlib.sha256(repr(model.description()).encode())
    for tensor in model.network.state_dict().values():
        digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
