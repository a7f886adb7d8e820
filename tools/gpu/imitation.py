"""A second device without a GPU: tensors stay in host memory, but each storage belongs to the host or to "cuda:0".

    card = imitation.install("sm_90")
    python -m pytest -p tools.gpu.imitation --imitate sm_90

It refuses what CUDA refuses (mixed operands, `.numpy()`, host pointers in a launch), hypervox takes its eager CUDA
paths, and Triton's interpreter runs the kernels. It lasts as long as the process, and serves its first thread. It does
not imitate streams, CUDA's autocast lists or torch's compiler.
"""

import functools
import importlib.util
import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from .hardware import CARDS, announce
from .imitation_rules import Card, put, side

CUDA, CPU, Base = torch.device("cuda", 0), torch.device("cpu"), torch._C.TensorBase
FACTORIES = (
    *("arange", "as_tensor", "eye", "linspace", "randperm", "sparse_coo_tensor", "tensor"),
    *(name + like for name in ("empty", "full", "ones", "rand", "randint", "randn", "zeros") for like in ("", "_like")),
)


def install(name: str = "sm_90", multiprocessors: int | None = None) -> Card:
    """Call it before Triton is imported. Few `multiprocessors` make few splits, which the interpreter runs faster."""
    os.environ["TRITON_INTERPRET"] = "1"
    card = Card()
    announce(name, multiprocessors)
    torch.cuda.set_sync_debug_mode = lambda mode: setattr(card, "warns", mode in ("warn", 1))
    _imitate_tensors(card)
    _hide_from_hypervox()
    if importlib.util.find_spec("triton"):
        _interpret_launches(card)
    card.__enter__()
    return card


def _place_of(device: Any) -> str | None:
    return {"cuda": "card", "cpu": "host"}.get("cuda" if isinstance(device, int) else torch.device(device).type)


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, place: str) -> Tensor:
        ctx.back = "host" if place == "card" else "card"
        return put(tensor.clone(), place)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Move.apply(gradient, ctx.back), None


def _imitate_tensors(card: Card) -> None:
    def to(tensor: Tensor, *arguments: Any, copy: bool = False, **options: Any) -> Tensor:
        if card.hidden:
            return Base.to(tensor, *arguments, copy=copy, **options)
        if arguments and isinstance(arguments[0], Tensor):
            arguments = (arguments[0].device, arguments[0].dtype, *arguments[1:])
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*arguments, **options)
        if device is not None and _place_of(device) is None:
            return Base.to(tensor, *arguments, copy=copy, **options)
        tensor = Base.to(tensor, dtype or tensor.dtype, copy=copy, memory_format=layout or torch.preserve_format)
        if device is None:
            return tensor
        place = _place_of(device)
        if (side(tensor) == "card") == (place == "card"):
            return put(tensor, place)
        if not non_blocking:
            card.note("wait", f"copy to the {place}")
        return _Move.apply(tensor, place)

    def factory(make: Callable[..., Tensor], name: str) -> Callable[..., Tensor]:
        @functools.wraps(make)
        def wrapped(*arguments: Any, device: Any = None, **options: Any) -> Tensor:
            if card.hidden or (device is not None and _place_of(device) is None):
                return make(*arguments, device=device, **options)
            model = arguments[0] if arguments and isinstance(arguments[0], Tensor) else None
            if name == "as_tensor" and model is not None:
                return to(make(*arguments, **options), device=device)
            place = _place_of(device) if device is not None else "host" if model is None else side(model)
            if place == "card" and name.endswith("tensor"):
                card.note("wait", name)
            options.pop("pin_memory", None)
            return put(make(*arguments, **options), place)

        return wrapped

    def numpy(tensor: Tensor, *, force: bool = False) -> Any:
        if card.holds(tensor):
            if not force:
                raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
            card.note("wait", "numpy")
        with card.lifted():
            return Base.numpy(tensor, force=force)

    def tolist(tensor: Tensor) -> Any:
        if card.holds(tensor):
            card.note("wait", "tolist")
        with card.lifted():
            return Base.tolist(tensor)

    def deepcopy(tensor: Tensor, memo: Any, copy: Callable[..., Tensor] = Tensor.__deepcopy__) -> Tensor:
        with card.lifted():
            return put(copy(tensor, memo), side(tensor))

    for name in FACTORIES:
        setattr(torch, name, factory(getattr(torch, name), name))
    for name in ("new_tensor", "new_zeros", "new_ones", "new_full", "new_empty"):
        setattr(Tensor, name, factory(getattr(Base, name), name))
    methods = {
        "to": to,
        "__deepcopy__": deepcopy,
        "numpy": numpy,
        "tolist": tolist,
        "cuda": lambda t, device=None, non_blocking=False: to(t, CUDA, non_blocking=non_blocking),
        "cpu": lambda t: to(t, CPU),
        "pin_memory": lambda t, *_: t.clone(),
        "get_device": lambda t: 0 if card.holds(t) else -1,
        "device": property(lambda t: CUDA if card.holds(t) else Base.device.__get__(t)),
        "is_cuda": property(card.holds),
        "is_cpu": property(lambda t: not card.holds(t) and Base.is_cpu.__get__(t)),
    }
    for name, value in methods.items():
        setattr(Tensor, name, value)


def _hide_from_hypervox() -> None:
    """hypervox takes any dispatch mode for a tracer, and this one must not count."""
    from hypervox.kernels import _registry

    internals = SimpleNamespace(**vars(torch._C))
    internals._len_torch_dispatch_stack = lambda: max(torch._C._len_torch_dispatch_stack() - 1, 0)
    _registry.torch = SimpleNamespace(**{**vars(torch), "_C": internals})


def _interpret_launches(card: Card) -> None:
    from .interpreter import quickened

    kernel_class = quickened()
    run = kernel_class.run

    def launch(kernel: Any, *arguments: Any, **options: Any) -> None:
        for number, value in enumerate(arguments):
            if isinstance(value, Tensor) and value.numel() and side(value) == "host":
                raise ValueError(f"Pointer argument (at {number}) cannot be accessed from Triton (cpu tensor?)")
        for name, value in zip(kernel.arg_names, arguments, strict=False):
            is_ours = hasattr(kernel, "variants") and name.endswith("_ptr") and not name.startswith("state_")
            if is_ours and value.data_ptr() % 16:
                raise RuntimeError(f"misaligned address: {name}")
        with card.lifted():
            details = card.run(run, kernel, arguments, options)
        card.note("launch", kernel.fn.__name__, details)

    kernel_class.run = launch


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--imitate", choices=CARDS, default="sm_90", help="the card to imitate")


def pytest_configure(config: Any) -> None:
    config.card = install(config.getoption("--imitate"), multiprocessors=4)
