"""A whole run of training: data, steps, checkpoints and validation."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import torch

from hypervox import io

from .._messages import check_positive, check_whole, listing, progress_bar, telling_on_interrupt, warn
from .._model import Model
from .._networks import architecture_named
from .._processes import Process
from .._scores import Scores
from ..data.classes import ClassMap
from ..data.destinations import is_taken
from ..data.scans import Scans, find_scans, repeats
from ..data.spill import Scratch
from ..inputs.fields import expand_names
from ..labelling.labeller import Labeller
from .batches import Batches
from .first_model import Wishes, check_resumable, model_to_tune, new_model, refusal
from .metrics_log import MetricsLog
from .outputs import Checkpoint, check_run_outputs
from .settings import Settings
from .trainer import Trainer
from .training_set import TrainingSet


def train(
    scans: Scans,
    voxel_size: float | None = None,
    *,
    classes: ClassMap | None = None,
    rest: str | None = None,
    label_field: str | None = None,
    features: str | Iterable[str] | None = None,
    architecture: str | None = None,
    start: Model | str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    checkpoint_every: int = 100,
    resume: bool = False,
    overwrite: bool = False,
    val: Scans = (),
    val_every: int | None = None,
    metrics: str | os.PathLike[str] | None = None,
    workers: int = 0,
    device: str | torch.device | None = None,
    block_size: int = 512,
    overlap: int | None = None,
    scratch: str | os.PathLike[str] | None = None,
    progress: bool = False,
    report: Callable[[str | Scores], object] | None = None,
    **settings: Any,
) -> Model:
    """Train a model on labelled scans. Under `torchrun`, the processes share the work and all return the model.

    Args:
        scans: Files, folders, clouds or `Scan`s. z must point up.
        voxel_size: A voxel's edge, in the unit of the first scan that states one: about twice the points' spacing.
        classes: Each class's name and codes. Points of other codes are seen but not scored. By default, each code
            present is a class.
        rest: The class that takes every unlisted code. Unless `classes` has it, it is written as 1.
        label_field: By default `classification`, or else `label`.
        features: Any fields, `colour`, `returns`, `height` or `none`. By default the height, and those of intensity,
            returns and colour that every scan recorded.
        architecture: `"small"` (the default), or a MinkUNet such as `"MinkUNet34C"`.
        start: A model to fine-tune, or what `Model.load` takes. It is left as it is, and gives the features, the
            architecture, and the voxel size and classes unless those are given.
        out: Where to save the model, at the end and every `checkpoint_every` steps.
        checkpoint_every: See `out`.
        resume: Go on from the checkpoint at `out`, if there is one, under its own settings.
        overwrite: Replace `out` and `metrics` if they exist. Without it or `resume`, they are refused.
        val: Scans to score the model on at the end, and every `val_every` steps.
        val_every: See `val`. The results go to `metrics`.
        metrics: A file for one line of JSON at each step.
        workers: Processes that prepare crops. They change no result.
        device: As for `Labeller`, which `val` uses; and so are `block_size` and `overlap`.
        block_size: See `device`.
        overlap: See `device`.
        scratch: The folder in which the prepared points wait. By default, the temporary folder.
        progress: Show progress bars.
        report: Is called with each line of news, and last with the `Scores` on `val`.
        **settings: Any attributes of `Settings`, such as `steps`.

    Example:
        >>> from hypervox import segment
        >>> scene = segment.synthetic_scene(0, side=24, density=4)
        >>> train(scene, 0.5, classes={"ground": 2, "above": [5, 6]}, steps=2).classes.names
        ('ground', 'above')
    """
    if unknown := set(settings) - {field.name for field in fields(Settings)}:
        raise TypeError(f"train() got an unexpected keyword argument {min(unknown)!r}")
    settings = {name: value for name, value in settings.items() if value is not None}
    Settings(**settings)
    if voxel_size is not None:
        check_positive("voxel_size", voxel_size)
    check_whole("checkpoint_every", checkpoint_every, 1)
    check_whole("val_every", 1 if val_every is None else val_every, 1)
    check_whole("workers", workers, 0, 256)
    wishes = Wishes(
        None if voxel_size is None else float(voxel_size),
        classes,
        rest,
        label_field,
        None if features is None else expand_names(features),
        architecture and architecture_named(architecture),
    )
    scans = find_scans(scans)
    val = find_scans(val)
    path, log_path = (None if name is None else Path(name) for name in (out, metrics))
    start = start if start is None or isinstance(start, Model) else Model.load(start)
    inputs = [start.path if start else None, *(scan.path for scan in (*scans, *val))]
    check_run_outputs(path, log_path, inputs, resume, overwrite, checkpoint_every)
    if val_every and not (val and metrics):
        raise ValueError("`val_every` needs `val` for the scans, and `metrics` for the results")
    if resume and path is None:
        raise ValueError("`resume` needs `out`, the checkpoint to go on from")

    process = Process.current(device)
    progress = progress and process.is_first
    tell = report if report and process.is_first else lambda _: None
    if process.is_first and (seen := repeats(val, scans)):
        warn(f"`val` repeats training data ({listing(seen)}), so its scores will flatter the model")
    saved = Model.load(path) if resume and path and is_taken(path) else None
    checkpoint = Checkpoint(path, is_own=saved is not None)
    with telling_on_interrupt(checkpoint.state), process.connected(), Scratch(scratch, shared=workers > 0) as store:
        if saved is not None:
            check_resumable(model := saved, wishes, settings)
        else:
            chosen = Settings(**{"batch_size": max(Settings.batch_size, process.count), **settings})
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(chosen.seed)
                model = model_to_tune(start, wishes, scans, progress) if start else new_model(wishes, scans, progress)
            model.settings = asdict(chosen)
        data = TrainingSet(scans, model, store, progress)
        if model.settings.setdefault("checksum", data.checksum) != data.checksum:
            raise refusal(model, "other points, or the files in another order")
        model.spacing = None if "spacing" in model.recipe.absent else data.spacing

        def labeller() -> Labeller:
            return Labeller(
                model, device=device, block_size=block_size, overlap=overlap, scratch=scratch, progress=progress
            )

        if val:
            labeller().check(val)
        if process.is_first:
            _announce(model, data, resume, tell)
        scores = None
        log = MetricsLog(log_path if process.is_first else None, model.step)
        trainer = _trainer_for(model, process)
        for record in _steps(model, trainer, data, process, workers, progress):
            is_last = model.step == model.settings["steps"]
            try:
                if val and (is_last or (val_every and model.step % val_every == 0)):
                    summary = (scores := labeller().evaluate(val, remarks=is_last)).summary()
                    record["validation"] = {name: summary[name] for name in ("iou", "mean_iou", "accuracy")}
            finally:
                # The log goes first, so that a kill cannot leave it short of the checkpoint; and a bad
                # validation file must not cost the training.
                log.write(model.step, record)
                model.state = None if is_last else trainer.state()
                if process.is_first and (is_last or model.step % checkpoint_every == 0):
                    checkpoint.save(model)
        if path:
            tell(f"saved the model as {path}")
        if val:
            tell(scores or labeller().evaluate(val))
    model.network.eval()
    return model


def _settings_of(model: Model) -> Settings:
    return Settings(**{name: value for name, value in model.settings.items() if name != "checksum"})


def _trainer_for(model: Model, process: Process) -> Trainer:
    try:
        trainer = Trainer(model, _settings_of(model), process)
        if model.state is not None:
            trainer.restore(model.state)
    except (KeyError, TypeError) as error:
        if model.path is None:
            raise
        raise io.FileFormatError(f"{model.path}: the checkpoint's training state is malformed: {error}") from error
    return trainer


def _steps(
    model: Model, trainer: Trainer, data: TrainingSet, process: Process, workers: int, progress: bool
) -> Iterator[dict[str, Any]]:
    """Take the remaining steps, and give the metrics of each."""
    settings = _settings_of(model)
    loader = torch.utils.data.DataLoader(
        Batches(data, process.share(range(settings.batch_size)), settings),
        batch_size=None,
        sampler=range(model.step, settings.steps),
        num_workers=workers,
        pin_memory=process.device.type == "cuda",
        generator=torch.Generator(),
    )
    with progress_bar("training", settings.steps, "steps", shown=progress, initial=model.step) as bar:
        began = time.perf_counter()
        for batch in loader:
            metrics = trainer.step(model.step, batch)
            model.step += 1
            yield {**metrics, "seconds": round(time.perf_counter() - began, 4)}
            bar.set_postfix(loss=f"{metrics['loss']:.3f}", refresh=False)
            bar.update()
            began = time.perf_counter()


def _announce(model: Model, data: TrainingSet, resume: bool, tell: Callable[[str], object]) -> None:
    sizes = dict(zip(model.classes.names, data.sizes.sum(0).tolist(), strict=True))
    tell(f"points by {model.classes.field}: {', '.join(f'{name} {size:,}' for name, size in sizes.items())}")
    if data.never_classified:
        tell(f"{data.never_classified:,} points have the code 0, never classified: they are seen but not learnt")
    tell(f"features: {', '.join(model.features.names) or 'none'}")
    if resume:
        tell(f"resuming after step {model.step}" if model.step else "no checkpoint yet: starting afresh")
    for name, size in sizes.items():
        if size == 0:
            warn(f"no training point is of the class {name!r}, so the model cannot learn it")
