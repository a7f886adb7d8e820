"""A whole run of `hypervox train`: data, steps, checkpoints and validation."""

import argparse
import dataclasses
import time
from pathlib import Path
from typing import Any

import torch

from ._batches import Batches
from ._checkpoint import Checkpoint, Model
from ._console import printable, progress, warn
from ._features import expand_names
from ._labeller import Labeller
from ._metrics_log import MetricsLog
from ._networks import architecture_named
from ._processes import Process
from ._scores import Scores
from ._trainer import Settings, Trainer
from ._training_set import TrainingSet, load_training_set


def train(options: argparse.Namespace, process: Process) -> None:
    architecture = architecture_named(options.model)
    chosen = {field.name: getattr(options, field.name) for field in dataclasses.fields(Settings)}
    settings = Settings(**{**chosen, "batch_size": options.batch_size or max(4, process.count)})
    data = load_training_set(
        options.files,
        options.voxel_size,
        None if options.features is None else expand_names(options.features),
        options.label_field,
        options.classes,
        skip_nan=options.skip_nan,
        quiet=options.quiet or not process.is_first,
    )
    torch.manual_seed(settings.seed)
    model = Model.untrained(architecture, options.voxel_size, data.features, data.classes)
    if options.val:
        Labeller.from_options(model, options, process).check(options.val)
    checkpoint = Checkpoint(model, {**dataclasses.asdict(settings), "checksum": data.checksum}, step=0)
    if options.resume and options.out.exists():
        checkpoint = _resumed(options.out, checkpoint)
    if process.is_first:
        _announce(data, checkpoint, options.resume)

    scores = None
    if checkpoint.step < settings.steps:
        scores = _run_steps(checkpoint, data, settings, options, process)
    elif options.val:
        scores = _validate(checkpoint.model, options, process)
    if process.is_first:
        print(f"saved the model as {options.out}")
        if scores is not None:
            print(scores.table())


def _run_steps(
    checkpoint: Checkpoint, data: TrainingSet, settings: Settings, options: argparse.Namespace, process: Process
) -> Scores | None:
    trainer = Trainer(checkpoint.model.network, settings, process)
    checkpoint.model.network = trainer.network
    if checkpoint.state is not None:
        trainer.restore(checkpoint.state)
    places = process.share(range(settings.batch_size))
    loader = torch.utils.data.DataLoader(
        Batches(data, places, settings.crop_voxels, settings.augment, settings.seed),
        batch_size=None,
        sampler=range(checkpoint.step, settings.steps),
        num_workers=options.workers,
        pin_memory=process.device.type == "cuda",
    )
    log = MetricsLog(options.metrics if process.is_first else None, checkpoint.step)
    hidden, scores, began = options.quiet or not process.is_first, None, time.perf_counter()
    with progress("training", settings.steps, "steps", hidden=hidden, initial=checkpoint.step) as bar:
        for batch in loader:
            metrics: dict[str, Any] = trainer.step(checkpoint.step, batch)
            metrics["seconds"] = round(time.perf_counter() - began, 4)
            step = checkpoint.step = checkpoint.step + 1
            is_last = step == settings.steps
            try:
                if options.val and (is_last or (options.val_every and step % options.val_every == 0)):
                    scores = _validate(checkpoint.model, options, process)
                    metrics["validation"] = scores.summary()
            finally:
                # The log goes first, so that a kill cannot leave it short of the checkpoint; and a bad
                # validation file must not cost the training.
                log.write(step, metrics)
                if process.is_first and (is_last or step % options.checkpoint_every == 0):
                    checkpoint.state = None if is_last else trainer.state()
                    checkpoint.save(options.out)
            bar.set_postfix(loss=f"{metrics['loss']:.3f}", refresh=False)
            bar.update()
            began = time.perf_counter()
    return scores


def _validate(model: Model, options: argparse.Namespace, process: Process) -> Scores:
    return Labeller.from_options(model, options, process).evaluate(options.val)


def _resumed(path: Path, fresh: Checkpoint) -> Checkpoint:
    saved = Checkpoint.load(path)
    then, now = ({**run.model.description(), **run.settings} for run in (saved, fresh))
    if list(then["classes"]) != list(now["classes"]):
        then["classes"], now["classes"] = list(then["classes"]), list(now["classes"])
    for name, value in now.items():
        if then.get(name) != value:
            change = f"{name.replace('_', ' ')} {then.get(name)}, not {value}"
            change = "other points, or the files in another order" if name == "checksum" else change
            raise ValueError(f"{path}: cannot resume a run that had {change}; repeat its command, or omit --resume")
    return saved


def _announce(data: TrainingSet, checkpoint: Checkpoint, resume: bool) -> None:
    classes = data.classes
    sizes = ", ".join(f"{name} {size:,}" for name, size in zip(classes.names, data.class_sizes, strict=True))
    print(printable(f"points by {classes.field}: {sizes}"))
    print(printable(f"features: {', '.join(data.features.names) or 'none'}"))
    if resume:
        print(f"resuming after step {checkpoint.step}" if checkpoint.step else "no checkpoint yet: starting afresh")
    for name, size in zip(classes.names, data.class_sizes, strict=True):
        if size == 0:
            warn(f"no training point is of the class {name!r}, so the model cannot learn it")
