"""What a compiled kernel uses, read from its binary."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import triton
from triton.backends.nvidia import compiler

_TOOLS = Path(triton.__file__).parent / "backends" / "nvidia" / "bin"


def _ask(tool: str, options: list[str], name: str, contents: bytes) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(contents)
        return subprocess.check_output([_TOOLS / tool, *options, name], cwd=folder, stderr=subprocess.STDOUT, text=True)


def _hoppers_assembler() -> str:
    """Later versions of Triton bring two, and only one reads what they write for Hopper."""
    return compiler.get_ptxas(90).path if hasattr(compiler, "get_ptxas") else "ptxas"


def _of_nvidia(compiled: Any) -> dict[str, Any]:
    ptx, usage = compiled.asm["ptx"], _ask("cuobjdump", ["-res-usage"], "kernel.cubin", compiled.asm["cubin"])
    used = {name: int(value) for name, value in re.findall(r"(REG|STACK|LOCAL):(\d+)", usage)}
    notes = _ask(_hoppers_assembler(), ["-v", "--gpu-name=sm_90a"], "k.ptx", ptx.encode()) if "wgmma" in ptx else ""
    buffers = re.findall(r"local_alloc +: \(\) -> !\w+.memdesc<(\d+)x\d+x\d+xb?f", compiled.asm["ttgir"])
    return {
        "registers": used["REG"],
        "spilled": used["STACK"] + used["LOCAL"],
        "products": sorted(set(re.findall(r"\b(?:wgmma\.mma_async|mma\.sync|tcgen05\.mma)\S*", ptx))),
        "operand_buffers": list(map(int, buffers)),
        "copies_16_bytes": "cp.async.cg.shared.global" in ptx,
        "serialised": "serialized" in notes,  # Hopper would wait for each product before it starts the next.
        "atomics": bool(re.search(r"\b(atom|red)\.", ptx)),
    }


def _of_amd(compiled: Any) -> dict[str, Any]:
    code = compiled.asm["amdgcn"]
    used = {name: int(value) for name, value in re.findall(r"\.(vgpr_count|private_segment_fixed_size): +(\d+)", code)}
    return {
        "registers": used["vgpr_count"],
        "spilled": used["private_segment_fixed_size"],
        "products": sorted(set(re.findall(r"\bv_mfma\w+", code))),
        "atomics": "_atomic_" in code,
    }


def describe(compiled: Any) -> dict[str, Any]:
    """Registers per thread, spilled and shared bytes, the instructions of matrix products, and how they are fed."""
    own = _of_amd(compiled) if "amdgcn" in compiled.asm else _of_nvidia(compiled)
    first_type = next(iter(compiled.src.signature.values()))
    return {"kernel": compiled.name, "type": first_type, "shared": compiled.metadata.shared, **own}
