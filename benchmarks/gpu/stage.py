"""The process of one stage. It calls a function of this package, and prints each result as a line of JSON."""

import importlib
import json
import pickle
import sys
from pathlib import Path

from .settings import Settings


def command(settings: Settings, function: str, imitate: bool = True, **options: object) -> list[str]:
    """Python's arguments for calling `function`, such as "race.ours". A rehearsal imitates the GPU, if it may."""
    path = settings.work / "settings.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(settings))
    return ["-m", __name__, json.dumps([str(path), function, imitate, options])]


def main() -> None:
    path, function, imitate, options = json.loads(sys.argv[1])
    settings = pickle.loads(Path(path).read_bytes())
    if settings.rehearsal and imitate:  # Before the stage imports Triton.
        importlib.import_module("tools.gpu.imitation").install(settings.rehearsal, multiprocessors=4)
    module, name = function.split(".")
    for result in getattr(importlib.import_module(f".{module}", __package__), name)(settings, **options):
        print(json.dumps(result))


if __name__ == "__main__":
    main()
