"""Fits spconv-triton's tuning into the time of a run.

It tunes itself over 37 candidates for each of some 50 products: 1,700 kernels in each precision, which one core would
compile for half an hour. So spare cores compile candidate by candidate, and it then tunes over those that are ready.
"""

import contextlib
import functools
import itertools
from typing import Any

import triton
import triton.testing
from spconv_triton.pytorch._impl import gemm

from ..common import Results
from ..common.networks import NETWORKS
from .settings import Settings
from .steps import inputs_of, network_of, steps_of

Tuner = triton.runtime.Autotuner
CANDIDATES = len(gemm._gemm_configs())
FIRST_CANDIDATES = 4  # Every precision gets these before any gets more.


def _is_product(tuner: Any) -> bool:
    return tuner.base_fn.__module__ == gemm.__name__


def _compile_only(tuner: Any, candidate: int, *arguments: Any, grid: Any, warmup: bool, **options: Any) -> None:
    for config in tuner.configs[candidate : candidate + 1]:
        with contextlib.suppress(triton.TritonError):  # The tuner drops such candidates too.
            tuner.fn.run(*arguments, grid=grid, warmup=True, **options, **config.all_kwargs())
    if not _is_product(tuner):  # Later kernels need real maps, but not real features.
        tuner.fn.run(*arguments, grid=grid, warmup=False, **options, **tuner.configs[0].all_kwargs())


def compile_candidates(settings: Settings, shard: int, shards: int) -> Results:
    """Compile a share of the candidates into Triton's cache on disk, and time none."""
    tasks = list(itertools.product(settings.precisions, range(1 if settings.rehearsal else CANDIDATES)))
    tasks.sort(key=lambda task: task[1] >= FIRST_CANDIDATES)
    scene = inputs_of(settings, settings.scans[0], settings.batches[0])
    for precision, candidate in tasks[shard::shards]:
        Tuner.run = functools.partialmethod(_compile_only, candidate)
        for network in NETWORKS:
            for step in steps_of(network_of(settings, "spconv_triton", network), [scene], precision).values():
                step()
        yield {"precision": precision, "candidate": candidate}


def tune_over(settings: Settings, ready: list[int]) -> str:
    """Let it choose among these candidates only. Returns how many of all they are."""

    def offered(tuner: Any, options: Any) -> list[Any]:
        return [config for number, config in enumerate(tuner.configs) if number in ready] or tuner.configs[:1]

    Tuner.prune_configs = offered
    # By default it times each candidate for 125 ms, which would take four minutes in each precision.
    triton.testing.do_bench = functools.partial(triton.testing.do_bench, warmup=1, rep=4)
    if settings.rehearsal:  # Both need a driver.
        Tuner._bench = lambda tuner, *arguments, **options: [0.0]
        Tuner.check_disk_cache = lambda tuner, key, configs, tune: tune()
    return f"{len(ready)}/{CANDIDATES}"
