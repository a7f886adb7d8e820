"""`hypervox doctor`."""

import argparse
import itertools
import platform
import warnings
from importlib import metadata
from typing import TYPE_CHECKING

from ._console import printable, table, warn
from ._options import Subparsers
from ._originals import FLEX_GEMM, MINKOWSKI, SPCONV, TORCHSPARSE, Library, clashes, installed

if TYPE_CHECKING:
    import torch

# The error allowed, as a share of the largest value. float32 leaves room for TF32, which the user may have allowed.
_TOLERANCES = {"float32": 5e-3, "float16": 5e-3, "bfloat16": 2e-2}


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "doctor",
        help="describe this installation, and test it on each device",
        description="Print versions, devices and the API that each front end has chosen, and check a small "
        "convolution and its gradients on each device against the plain-torch reference. The exit status "
        "is 1 if a check fails.",
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    import torch

    from hypervox import kernels

    present = installed()
    libraries = (MINKOWSKI, SPCONV, TORCHSPARSE, FLEX_GEMM)
    facts = [
        ("hypervox", _version("hypervox-cli")),
        ("Python", f"{platform.python_version()} on {platform.platform()}"),
        ("NumPy", _version("numpy")),
        ("torch", torch.__version__),
        ("CUDA", torch.version.cuda or "not in this build of torch"),
        ("Triton", _version("triton")),
        ("instruction set", f"{kernels.instruction_set()} (of {', '.join(kernels.instruction_sets())})"),
        *((f"{name} tiles", tiles) for name, tiles in kernels.narrow_instructions().items()),
        ("threads", str(torch.get_num_threads())),
        ("GPUs", str(torch.cuda.device_count())),
        *((f"{library.name} API", _choice(library, present)) for library in libraries),
    ]
    print(table(facts, "<<"), flush=True)
    for library in libraries:
        if library.front_end in present:
            for message in clashes(library.front_end, present):
                warn(message)
    devices = [torch.device("cpu"), *(torch.device("cuda", index) for index in range(torch.cuda.device_count()))]
    passed = [_examine(device) for device in devices]
    return 0 if all(passed) else 1


def _version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "not installed"


def _choice(library: Library, present: dict[str, metadata.Distribution]) -> str:
    """The generation that the front end takes at import, and what has chosen it."""
    if library.front_end not in present:
        return f"{library.front_end} is not installed"
    newest = list(library.generations)[-1]
    named = [found for name, found in sorted(present.items()) if library.goes_by(name)]
    if not named:
        return f"{newest} (the default, with no stand-in)"
    versions = ", ".join(f"{found.name} {found.version}" for found in named)
    return f"{library.generation(named[0].version) or newest} (for {versions})"


def _examine(device: "torch.device") -> bool:
    import torch

    from hypervox import kernels

    print(f"\n{device}", flush=True)
    rows = []
    passed = True
    try:
        if device.type == "cuda":
            card = torch.cuda.get_device_properties(device)
            rows.append(
                ("card", f"{card.name}, capability {card.major}.{card.minor}, {card.total_memory / 2**30:.0f} GiB")
            )
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            rows.append(("back end", kernels.backend_for(device)))
        rows += [("note", str(warning.message)) for warning in caught]
        for name, tolerance in _TOLERANCES.items():
            error = _error(device, getattr(torch, name))
            passed &= error <= tolerance
            rows.append((name, f"{'ok' if error <= tolerance else 'WRONG'}, error {error:.1e}"))
        failure = ""
    except Exception as error:  # Whatever it is, it is the finding, and the other devices are still worth a look.
        passed = False
        failure = f"FAILED: {type(error).__name__}: {error}"
    for line in (*table(rows, "<<").splitlines(), *map(printable, failure.splitlines())):
        print(f"  {line}")
    return passed


def _error(device: "torch.device", dtype: "torch.dtype") -> float:
    """The largest relative error in a 3x3x3 convolution and its gradients, or NaN."""
    import torch

    from hypervox import kernels

    random = torch.Generator().manual_seed(0)
    points = torch.randint(-3, 3, (150, 4), generator=random, dtype=torch.int32) * torch.tensor([0, 1, 1, 1]).int()
    values = [torch.randn(shape, generator=random).to(dtype) for shape in ((150, 24), (27, 24, 40), (150, 40))]
    offsets = [step for offset in itertools.product((-1, 0, 1), repeat=3) for step in offset]

    def convolve(place: "torch.device", kind: "torch.dtype") -> list["torch.Tensor"]:
        cells = kernels.unique(points.to(place))[0]
        features, weight, gradient = (value.to(place, kind, copy=True).requires_grad_() for value in values)
        found = kernels.kernel_map(cells, cells, offsets, (1, 1, 1), training=True)
        out = kernels.convolution(features[: len(cells.cells)], weight, found, found.mirror())
        results = (out, *torch.autograd.grad(out, (features, weight), gradient[: len(out)]))
        return [result.detach().cpu().double() for result in results]

    found = convolve(device, dtype)
    with kernels.use_backend("reference"):
        expected = convolve(torch.device("cpu"), torch.float64)
    return torch.stack([(a - b).abs().max() / b.abs().max() for a, b in zip(found, expected, strict=True)]).max().item()
