"""What a run of training may write over, and what it has saved."""

from pathlib import Path

from .._model import Model
from ..data.destinations import check_absent, check_outputs, is_taken, stamp_of


def check_run_outputs(
    checkpoint: Path | None, log: Path | None, inputs: list[Path | None], resume: bool, overwrite: bool, interval: int
) -> None:
    """Refuse to write over another run's files. `interval` is the steps between checkpoints."""
    check_outputs([checkpoint, log], inputs, overwrite=True)
    check_outputs([checkpoint], [], kind="checkpoint", overwrite=True)
    check_outputs([log], [], kind="metrics", overwrite=True)
    if overwrite or (resume and checkpoint and is_taken(checkpoint)):
        return
    if checkpoint:
        check_absent([checkpoint], "choose another `out`, give `resume` to go on with its run, or give `overwrite`")
    # A run that was killed before its first checkpoint leaves a short log, and nothing else.
    if log and not (resume and is_taken(log) and log.read_bytes().count(b"\n") <= interval):
        check_absent([log])


class Checkpoint:
    """A run's checkpoint, if it has a `path`. `is_own` says that the file there is the one that the run resumed."""

    def __init__(self, path: Path | None, is_own: bool) -> None:
        self._path = path
        self._is_own = is_own
        self._found = self._stamp()

    def save(self, model: Model) -> None:
        if self._path:
            model.save(self._path, overwrite=True)

    def state(self) -> str:
        """From the file itself, since an interrupt can come at any point of a save."""
        if self._path is None or not (self._is_own or self._stamp() != self._found):
            return "no checkpoint was saved"
        saved = Model.load(self._path)
        steps = saved.settings["steps"]
        advice = "; repeat the run with `resume` to finish it" if saved.step < steps else ""
        return f"{self._path} is saved at step {saved.step} of {steps}{advice}"

    def _stamp(self) -> object:
        return self._path and stamp_of(self._path)
