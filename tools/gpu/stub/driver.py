"""A driver that does nothing, so that Triton's real binder, compiler, loader and C launcher run on CPU tensors."""

import ctypes
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import torch
import triton

from hypervox.kernels import cuda

from ..hardware import CARDS, announce


def _build(name: str, library: str, folder: Path) -> ctypes.CDLL:
    """The stub, with every function that this version of Triton names."""
    vendor, prefix, stub = ("amd", "hip", "hip.c") if name.startswith("gfx") else ("nvidia", "cu", "cuda.c")
    source, pattern = Path(__file__).with_name(stub).read_text(), rf"\b{prefix}[A-Z]\w+"
    drivers = (Path(triton.__file__).parent / "backends" / vendor).glob("driver.*")
    named = {found for path in drivers for found in re.findall(pattern, path.read_text())}
    missing = {found + suffix for found in named for suffix in ("", "_v2", "R0600")} - set(re.findall(pattern, source))
    (folder / "stub.c").write_text(source + "".join(f"int {found}() {{ return 0; }}\n" for found in sorted(missing)))
    facts = [f"-DSHARED_BYTES={CARDS[name].shared_kb * 1024}", f"-DMULTIPROCESSORS={CARDS[name].multiprocessors}"]
    command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{library}", *facts, "-o", library, "stub.c"]
    subprocess.run(command, cwd=folder, check=True)
    return ctypes.CDLL(str(folder / library), ctypes.RTLD_GLOBAL)


def install(name: str, folder: Path, multiprocessors: int | None = None) -> ctypes.c_int:
    """Stand in for a card of `CARDS`, with files in the empty `folder`. Returns the driver's count of launches.

    Call it before any launch, and run CPU tensors under ``kernels.use_backend("triton")``. No kernel runs, so their
    results are whatever the memory held.
    """
    announce(name, multiprocessors)
    if name.startswith("gfx"):
        library = _build(name, "libamdhip64.so", folder)
        os.environ["TRITON_LIBHIP_PATH"] = str(folder / "libamdhip64.so")
        driver = importlib.import_module("triton.backends.amd.driver").HIPDriver()
        # The layout of HIP's own record of these changes between versions.
        facts = {"arch": name, "warpSize": 64, "max_shared_mem": CARDS[name].shared_kb * 1024}
        driver.utils.get_device_properties = lambda device: facts
    else:
        library = _build(name, "libcuda.so.1", folder)
        (folder / "libcuda.so").symlink_to("libcuda.so.1")
        os.environ["TRITON_LIBCUDA_PATH"] = str(folder)
        driver = importlib.import_module("triton.backends.nvidia.driver").CudaDriver()
    triton.runtime.driver.set_active(driver)
    _give_host_tensors_the_card()
    return ctypes.c_int.in_dll(library, "launches")


def _give_host_tensors_the_card() -> None:
    card = cuda.runtime.card_of(torch.device("cuda", 0))
    for name, module in list(sys.modules.items()):
        if name.startswith(cuda.__name__) and hasattr(module, "card_of"):
            module.card_of = lambda device: card
