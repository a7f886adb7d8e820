"""The stages that say whether the machine can run the kernels, and whether their results are right."""

import warnings
from collections import Counter
from pathlib import Path

import torch
import triton
from torch import Tensor

from hypervox import kernels, nn

from ..common import Results
from ..common.hardware import describe_host
from .jobs import cores
from .settings import Settings
from .steps import Outcome, Step, inputs_of, network_of, steps_of

MOST_WAITS = 5  # One for each of MinkUNet18's sets.
# An error passes if it is at most this many times the reference's own in the same precision, or under the floor.
# Gradients need the higher floor: one ReLU that rounds to the other side of zero changes them outright.
TIMES_THE_REFERENCE = 3
FLOORS = {"output": 1e-4, "gradient": 1e-2}


def machine(settings: Settings) -> Results:
    if not torch.cuda.is_available():
        is_cpu_build = not (torch.version.cuda or torch.version.hip)
        cause = "it is a CPU build" if is_cpu_build else "there is none, or the driver is too old for this build"
        raise SystemExit(f"torch {torch.__version__} finds no GPU: {cause}. --rehearse runs on an imitated one")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "hypervox has no fast kernels")  # There would be nothing to learn.
        kernels.backend_for(torch.device("cuda", 0))
    yield {
        "gpu": torch.cuda.get_device_name(),
        "gpus": torch.cuda.device_count(),
        "architecture": "amd" if torch.version.hip else "sm_{}{}".format(*torch.cuda.get_device_capability()),
        "gpu_memory_gib": round(torch.cuda.get_device_properties(0).total_memory / 2**30),
        "cores": cores(),
        "instruction_set": kernels.instruction_set(),
        **describe_host(),
        "cuda": torch.version.cuda,
        "triton": triton.__version__,
    }


def counting_waits(step: Step) -> tuple[Outcome, Counter[str]]:
    """The step's results, and how often each line of code made the host wait for the device."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        caught.clear()  # Of the notice that the mode is a prototype.
        results = step()
        torch.cuda.set_sync_debug_mode("default")
    return results, Counter(f"{Path(w.filename).name}:{w.lineno}" for w in caught if "synchroniz" in str(w.message))


def tensors(outcome: Outcome) -> list[Tensor]:
    return [outcome.output.F.detach(), *outcome.gradients]


def errors(found: list[Tensor], exact: list[Tensor]) -> dict[str, float]:
    """The relative error of the logits, and the largest among the parameters' gradients."""
    each = torch.stack([(a - b).norm() / b.norm() for a, b in zip(found, exact, strict=True)])
    return {"output": each[0].item(), **({"gradient": each[1:].max().item()} if len(each) > 1 else {})}


def checks(settings: Settings, precision: str) -> Results:
    scene = inputs_of(settings, settings.scans[0], settings.batches[0])

    def steps(precision: str) -> dict[str, Step]:
        net = network_of(settings, "me", "unet")
        fused = steps_of(nn.fuse(net), [scene], precision)["infer"]
        return {**steps_of(net, [scene], precision), "infer_fused": fused}

    with kernels.use_backend("reference"):
        exact = {name: tensors(step()) for name, step in steps("float64").items()}
        usual = {name: errors(tensors(step()), exact[name]) for name, step in steps(precision).items()}
    faults = []
    for name, step in steps(precision).items():
        first = tensors(step())
        again, waits = counting_waits(step)
        row = {"precision": precision, "step": name, "repeatable": all(map(torch.equal, first, tensors(again)))}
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
