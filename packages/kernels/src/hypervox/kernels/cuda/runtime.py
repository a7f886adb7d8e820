"""Defining and launching kernels, and preparing their arguments, all without waiting for the device."""

import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray
from torch import Tensor

from .._support import is_triton_early
from .direct import Variants

AMD, TURING = 0, 7
INTERPRETED = not isinstance(tl.zeros, triton.JITFunction)
EARLY_TRITON = is_triton_early()
# Triton 3.9 warns unless it is told, and says that later versions will not fuse products with sums by default.
COMMON_OPTIONS = {"enable_fp_fusion": True}


def kernel(function: Callable[..., None]) -> triton.JITFunction:
    """`triton.jit`, with no variants for integers that happen to be 1 or multiples of 16.

    The names of tensors end in `_ptr`. They must be new or `packed`, unless the name starts with `state_`. Those of
    constants are in upper case, and come last. A kernel is launched from one place, so that its options always have the
    same order and its numbers the same types.
    """
    names = list(inspect.signature(function).parameters)
    variants = Variants(names)
    unaligned = [name for name in names if name.startswith("state_")]
    jitted = triton.jit(function, do_not_specialize=variants.numbers, do_not_specialize_on_alignment=unaligned)
    jitted.variants = variants
    return jitted


def launch(function: triton.JITFunction, grid: tuple[int, ...], *arguments: Any, **options: int) -> None:
    """Run a `kernel` on the current stream of its first argument's device. An empty grid only compiles it.

    Tensors and numbers go by position, and constants and Triton's options by name. Some callers name a generous
    `maxnreg`: left to itself, ptxas spills a register or two to reach a round number.
    """
    device = arguments[0].get_device()
    variants = function.variants
    key = variants.key(device, arguments, options)
    variant = variants.get(key)
    if variant is None or not variant.launch(grid, arguments):
        with torch.cuda.device(device):
            variants.keep(key, function[grid](*arguments, **(COMMON_OPTIONS | options)), options)


def blocks(count: int, size: int) -> int:
    return -(-count // size)


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def packed(tensor: Tensor) -> Tensor:
    """The tensor, or a copy, in C order from a 16-byte boundary. Any other address would compile a slower variant."""
    if tensor.is_contiguous() and not tensor.data_ptr() % 16 and not tensor.is_neg():
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def stream_of(device: torch.device) -> int:
    return 0 if device.index is None else torch.cuda.current_stream(device).cuda_stream


@functools.cache
def absent(device: torch.device, dtype: torch.dtype) -> Tensor:
    """Takes the place of a tensor that a launch does not use."""
    return torch.empty(0, dtype=dtype, device=device)


def constants(device: torch.device, build: Callable[..., NDArray[np.int64]], *arguments: Hashable) -> Tensor:
    """The small table `build(*arguments)`, uploaded once per stream so that no stream reads ahead of the copy."""
    return _upload(device, stream_of(device), build, arguments)


@functools.lru_cache(maxsize=1024)
def _upload(
    device: torch.device, stream: int, build: Callable[..., NDArray[np.int64]], arguments: tuple[Hashable, ...]
) -> Tensor:
    # CUDA stages pageable memory before it returns, so the array may be freed at once.
    return packed(torch.from_numpy(build(*arguments)).to(device, non_blocking=True))


class Card(NamedTuple):
    multiprocessors: int
    generation: int  # The major part of NVIDIA's compute capability, or `AMD`.

    def registers(self, most: int | None) -> dict[str, int]:
        """The option that caps a thread's registers, which only NVIDIA's compiler takes."""
        return {} if most is None or self.generation == AMD else {"maxnreg": most}


@functools.cache
def card_of(device: torch.device) -> Card:
    if device.type != "cuda":  # The interpreter gets a small card, so that small inputs are both split and not.
        return Card(4, 8)
    properties = torch.cuda.get_device_properties(device)
    return Card(properties.multi_processor_count, AMD if torch.version.hip else properties.major)


def compiles_for(features: Tensor, types: tuple[torch.dtype, ...]) -> bool:
    """Whether kernels that are written for `types` compile for these features, on their card."""
    if EARLY_TRITON and features.dtype == torch.bfloat16 and card_of(features.device).generation == TURING:
        return False  # It would convert them with instructions that the card lacks.
    return features.dtype in types
