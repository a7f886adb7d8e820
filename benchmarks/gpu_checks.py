"""The stages of gpu.py that say whether the machine can run the kernels, and whether their results are right."""

import argparse
import platform
import warnings
from collections import Counter
from pathlib import Path

import torch
import triton
from gpu_jobs import cores
from gpu_network import Results, Step, scenes, steps
from torch import Tensor

from hypervox import kernels

MOST_WAITS = 5  # One for each of MinkUNet18's sets.
# An error passes if it is at most this many times the reference's own in the same precision, or under the floor.
# Gradients need the higher floor: one ReLU that rounds to the other side of zero changes them outright.
TIMES_THE_REFERENCE = 3
FLOORS = {"output": 1e-4, "gradient": 1e-2}


def machine(args: argparse.Namespace) -> Results:
    if not torch.cuda.is_available():
        raise SystemExit("torch finds no GPU; pass --rehearse to run on an imitated one")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "hypervox has no fast kernels")  # There would be nothing to learn.
        kernels.backend_for(torch.device("cuda", 0))
    card = {"card": torch.cuda.get_device_name(), "cards": torch.cuda.device_count()}
    host = {"cores": cores(), "instruction_set": kernels.instruction_set()}
    yield {
        **card,
        **host,
        "python": platform.python_version(),
        "torch": torch.__version__,
        "triton": triton.__version__,
    }


def counting_waits(step: Step) -> tuple[list[Tensor], Counter[str]]:
    """The step's results, and how often each line of code made the host wait for the device."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        caught.clear()  # Of the notice that the mode is a prototype.
        results = step()
        torch.cuda.set_sync_debug_mode("default")
    return results, Counter(f"{Path(w.filename).name}:{w.lineno}" for w in caught if "synchroniz" in str(w.message))


def errors(found: list[Tensor], exact: list[Tensor]) -> dict[str, float]:
    """The relative error of the logits, and the largest among the parameters' gradients."""
    each = torch.stack([(a - b).norm() / b.norm() for a, b in zip(found, exact, strict=True)])
    return {"output": each[0].item(), **({"gradient": each[1:].max().item()} if len(each) > 1 else {})}


def checks(args: argparse.Namespace, precision: str) -> Results:
    cells, faults = next(scenes(args))[1], []
    with kernels.use_backend("reference"):
        exact = {name: step() for name, step in steps(args, "me", cells, "float64").items()}
        usual = {name: errors(step(), exact[name]) for name, step in steps(args, "me", cells, precision).items()}
    for name, step in steps(args, "me", cells, precision).items():
        first = step()
        again, waits = counting_waits(step)
        row = {"precision": precision, "step": name, "repeatable": all(map(torch.equal, first, again))}
        passed = {"repeatability": row["repeatable"], "waits": waits.total() <= MOST_WAITS}
        for kind, error in errors(first, exact[name]).items():
            row |= {
                f"{kind}_error": float(f"{error:.2g}"),
                f"reference_{kind}_error": float(f"{usual[name][kind]:.2g}"),
            }
            passed[kind] = error <= max(FLOORS[kind], TIMES_THE_REFERENCE * usual[name][kind])
        yield {**row, "waits": waits.total(), "waits_by_line": waits}
        faults += [f"{check} of {name}" for check, good in passed.items() if not good]
    if faults:
        raise SystemExit(f"these checks failed: {', '.join(faults)}")
