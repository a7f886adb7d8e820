"""Clocks. On a shared machine one time says little, so contenders take turns, and are compared round by round."""

import statistics
import time
from collections.abc import Callable

Step = Callable[[], object]


def seconds(step: Step) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def in_turns(steps: dict[str, Step], rounds: int) -> dict[str, list[float]]:
    """The seconds of each step in each round, after one round to warm up."""
    times = [{name: seconds(step) for name, step in steps.items()} for _ in range(1 + rounds)]
    return {name: [taken[name] for taken in times[1:]] for name in steps}


def median_seconds(step: Step, repeats: int) -> float:
    return statistics.median(in_turns({"step": step}, repeats)["step"])


def best_seconds(steps: dict[str, Step], rounds: int) -> dict[str, float]:
    return {name: min(times) for name, times in in_turns(steps, rounds).items()}


def ratios(numerators: list[float], denominators: list[float]) -> list[float]:
    return [above / below for above, below in zip(numerators, denominators, strict=True)]
