"""The stages of gpu.py that run spconv-triton.

It tunes itself over 37 candidates for each of some 50 products: 1,700 kernels in each precision, which one core would
compile for half an hour. So spare cores compile candidate by candidate, and it then tunes over those that are ready.
"""

import argparse
import contextlib
import functools
import itertools
from typing import Any

import spconv_triton.constants
import torch
import triton
import triton.testing
from gpu_network import Results, scenes, steps, timings
from spconv_triton.pytorch._impl import gemm

Tuner = triton.runtime.Autotuner
CANDIDATES = len(gemm._gemm_configs())
FIRST_CANDIDATES = 4  # Every precision gets these before any gets more.


def _is_product(tuner: Any) -> bool:
    return tuner.base_fn.__module__ == gemm.__name__


def _allow_tf32(precision: str) -> None:
    spconv_triton.constants.SPCONV_ALLOW_TF32 = precision == "tf32"


def _compile_only(tuner: Any, candidate: int, *arguments: Any, grid: Any, warmup: bool, **options: Any) -> None:
    for config in tuner.configs[candidate : candidate + 1]:
        with contextlib.suppress(triton.TritonError):  # The tuner drops such candidates too.
            tuner.fn.run(*arguments, grid=grid, warmup=True, **options, **config.all_kwargs())
    if not _is_product(tuner):  # Later kernels need real maps, but not real features.
        tuner.fn.run(*arguments, grid=grid, warmup=False, **options, **tuner.configs[0].all_kwargs())


def compile_candidates(args: argparse.Namespace, shard: int, shards: int) -> Results:
    """Compile a share of the candidates into Triton's cache on disk, and time none."""
    tasks = list(itertools.product(args.precisions, range(1 if args.rehearse else CANDIDATES)))
    tasks.sort(key=lambda task: task[1] >= FIRST_CANDIDATES)
    cells = next(scenes(args))[1]
    for precision, candidate in tasks[shard::shards]:
        Tuner.run = functools.partialmethod(_compile_only, candidate)
        _allow_tf32(precision)
        for step in steps(args, "spconv_triton", cells, precision).values():
            step()
        yield {"precision": precision, "candidate": candidate}


def peer(args: argparse.Namespace, candidates: dict[str, list[int]]) -> Results:
    # By default it times each candidate for 125 ms, which would take four minutes in each precision.
    triton.testing.do_bench = functools.partial(triton.testing.do_bench, warmup=1, rep=4)
    if args.rehearse:  # Both need a driver.
        Tuner._bench = lambda tuner, *arguments, **options: [0.0]
        Tuner.check_disk_cache = lambda tuner, key, configs, tune: tune()
    for precision in args.precisions:
        ready = candidates.get(precision, [0])

        def offered(tuner: Any, options: Any, ready: list[int] = ready) -> list[Any]:
            return [config for number, config in enumerate(tuner.configs) if number in ready] or tuner.configs[:1]

        Tuner.prune_configs = offered
        _allow_tf32(precision)
        for row in timings(args, "spconv_triton", precision, ("infer", "train")):
            yield {**row, "tuned": f"{len(ready)}/{CANDIDATES}"}
        torch.cuda.empty_cache()
