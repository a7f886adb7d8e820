"""The cards that can be stood in for, and torch's answers about them."""

import contextlib
import importlib
import time
from types import SimpleNamespace
from typing import NamedTuple

import torch


class Facts(NamedTuple):
    capability: tuple[int, int]
    multiprocessors: int
    shared_kb: int  # The most that one block may have.


CARDS = {
    "sm_70": Facts((7, 0), 80, 96),  # V100
    "sm_75": Facts((7, 5), 40, 64),  # T4
    "sm_80": Facts((8, 0), 108, 163),  # A100
    "sm_86": Facts((8, 6), 82, 99),  # RTX 3090
    "sm_89": Facts((8, 9), 128, 99),  # RTX 4090
    "sm_90": Facts((9, 0), 132, 227),  # H100
    "sm_100": Facts((10, 0), 148, 227),  # B200
    "sm_120": Facts((12, 0), 170, 99),  # RTX 5090
    "gfx942": Facts((9, 4), 304, 64),  # MI300X
}


class _Event:
    """Everything has happened by the time that it is recorded."""

    def __init__(self, *_: object, **__: object) -> None:
        self.seconds = 0.0

    def record(self, stream: object = None) -> None:
        self.seconds = time.perf_counter()

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: "_Event") -> float:
        return 1000 * (end.seconds - self.seconds)


def announce(name: str, multiprocessors: int | None = None) -> None:
    """Make `torch.cuda` say, for the rest of the process, that it has one such card."""
    importlib.import_module("torch._dynamo")  # At its import it inspects the functions that are replaced here.
    facts = CARDS[name]
    properties = SimpleNamespace(
        name=f"imitated {name}",
        major=facts.capability[0],
        minor=facts.capability[1],
        multi_processor_count=multiprocessors or facts.multiprocessors,
        total_memory=2**33,
        gcnArchName=f"{name}:sramecc+:xnack-",
    )
    answers = {
        "current_device": 0,
        "current_stream": SimpleNamespace(cuda_stream=0),
        "device": contextlib.nullcontext(),
        "device_count": 1,
        "empty_cache": None,
        "get_device_capability": facts.capability,
        "get_device_name": properties.name,
        "get_device_properties": properties,
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "max_memory_allocated": 0,
        "mem_get_info": (0, 0),
        "memory_allocated": 0,
        "reset_peak_memory_stats": None,
        "set_device": None,
        "set_sync_debug_mode": None,
        "_sleep": None,
        "synchronize": None,
    }
    for question, answer in answers.items():
        setattr(torch.cuda, question, lambda *_, answer=answer, **__: answer)
    torch.cuda.Event = _Event
    torch._C._cuda_getCurrentRawStream = lambda device: 0
    torch.version.hip = "7.0" if name.startswith("gfx") else None
