"""Every kernel and tile compiles well, and launches, for each card of `--cards`. No GPU is needed."""

import importlib.util
import json
import os
import subprocess
import sys

import pytest

from tools.gpu.hardware import CARDS
from tools.workspace import ROOT

pytestmark = pytest.mark.triton
ATTENTION = ("_attention_kernel", "_query_gradient_kernel", "_key_gradient_kernel")
# The spills that docs/cuda.md states, in bytes per thread.
STATED_SPILLS = {
    "3.2.0": {
        "sm_80": {"_convolution_kernel": 8},
        "sm_86": {"_convolution_kernel": 8, "_partial_kernel": 8},
        "sm_89": {"_convolution_kernel": 8, "_partial_kernel": 8},
        "sm_90": {"_gather_kernel": 8},
    },
    "3.9.0": {
        "sm_75": {"_count_kernel": 8, "_convolution_kernel": 8},
        "sm_80": {"_partial_kernel": 8},
        "sm_86": {"_count_kernel": 8},
        "sm_89": {"_count_kernel": 8},
        "sm_90": {"_count_kernel": 8, "_convolution_kernel": 24},
        "sm_100": {"_attention_kernel": 8, "_count_kernel": 8},
        "sm_120": {"_attention_kernel": 8, "_count_kernel": 8, "_convolution_kernel": 16, "_partial_kernel": 8},
    },
}


def pytest_generate_tests(metafunc):
    metafunc.parametrize("survey", metafunc.config.getoption("--cards").split(","), indirect=True)


@pytest.fixture(scope="session")
def survey(request):
    if importlib.util.find_spec("triton") is None:
        pytest.skip("needs triton")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tools.gpu.stub.compile_kernels", request.param]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    *printed, report = result.stdout.splitlines()
    return {**json.loads(report), "warnings": [*printed, *result.stderr.splitlines()]}


def products(survey, *types):
    found = [binary for binary in survey["binaries"] if "TF32" in binary["options"] and binary["type"] in types]
    assert {binary["kernel"] for binary in found} == {"_convolution_kernel", "_partial_kernel", *ATTENTION}
    return found


def test_every_kernel_is_launched_with_no_warning(survey):
    absent = {"_int8_kernel"} if survey["card"] == "sm_75" else set()  # Triton has no int8 products there.
    assert {binary["kernel"] for binary in survey["binaries"] if binary["launches"]} == set(survey["defined"]) - absent
    assert survey["warnings"] == []


def test_nothing_spills_more_than_is_stated(survey):
    stated = STATED_SPILLS.get(survey["triton"], {}).get(survey["card"], {})
    assert [b for b in survey["binaries"] if b["spilled"] > stated.get(b["kernel"], 0)] == []


def test_no_atomics_within_shared_memory(survey):
    limit = CARDS[survey["card"]].shared_kb * 1024
    assert [b for b in survey["binaries"] if b["atomics"] or b["shared"] > limit] == []


def test_the_number_of_points_compiles_nothing(survey):
    assert len({binary["first_rows"] for binary in survey["binaries"]}) == 1


def test_a_direct_launch_takes_the_binary_that_triton_would(survey):
    from hypervox.kernels.cuda.direct import CHECKED_VERSIONS

    checked = [f"{major}.{minor}" for major, minor in CHECKED_VERSIONS]
    is_direct = survey["card"].startswith("sm") and survey["triton"].rpartition(".")[0] in checked
    assert {(b["direct"] > 0, b["direct_but_another"]) for b in survey["binaries"]} == {(is_direct, 0)}


def test_half_precision_runs_on_tensor_cores_wherever_triton_has_them(survey):
    for binary in products(survey, "*fp16", "*bf16"):
        assert bool(binary["products"]) == (survey["card"] != "sm_75"), binary


def test_half_precision_is_pipelined_and_summed_in_float32_on_ampere_and_hopper(survey):
    if survey["card"] not in ("sm_80", "sm_86", "sm_89", "sm_90"):
        pytest.skip("the tiles are designed for those")
    for binary in products(survey, "*fp16", "*bf16"):
        assert all(".f32." in found for found in binary["products"]), binary
        if binary["kernel"] in ATTENTION:  # Its operands pass through registers, where NaN is taken out of them.
            continue
        tile_height = binary["options"].get("TILE_ROWS", binary["options"]["BLOCK_IN"])
        instruction = "wgmma.mma_async" if survey["card"] == "sm_90" and tile_height >= 64 else "mma.sync"
        assert all(found.startswith(instruction) for found in binary["products"]), binary
        assert len(binary["operand_buffers"]) == 2 and min(binary["operand_buffers"]) >= 2, binary
        assert binary["copies_16_bytes"] and not binary["serialised"], binary


def test_float32_is_rounded_only_when_torch_allows_it(survey):
    for binary in products(survey, "*fp32"):
        assert any("tf32" in found or "xf32" in found for found in binary["products"]) == binary["options"]["TF32"], (
            binary
        )


def test_int8_runs_on_tensor_cores_wherever_triton_has_them(survey):
    found = [binary for binary in survey["binaries"] if binary["kernel"] == "_int8_kernel"]
    assert bool(found) == (survey["card"] != "sm_75")
    for binary in found:
        assert binary["products"] and all("s8" in name or "i8" in name for name in binary["products"]), binary
