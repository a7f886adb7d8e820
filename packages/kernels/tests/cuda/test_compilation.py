"""Every configuration that the launchers can choose compiles well for Ampere and Hopper."""

import pytest

pytestmark = pytest.mark.triton
# Bytes per block. Code for 8.0 has the tiles that 8.6 and 8.9 get, and those cards have the least.
SHARED_MEMORY = {80: 99 * 1024, 90: 227 * 1024}


def products(compiled, *types):
    found = [r for r in compiled["compiled"] if "TF32" in r["options"] and r["type"] in types]
    assert {r["kernel"] for r in found} == {"_convolution_kernel", "_partial_kernel"}
    return found


def test_every_kernel_is_compiled(compiled):
    assert sorted({record["kernel"] for record in compiled["compiled"]}) == compiled["defined"]


def test_no_spills_and_no_atomics_within_shared_memory(compiled):
    limit = SHARED_MEMORY[compiled["capability"]]
    assert [r for r in compiled["compiled"] if r["spilled"] or r["atomics"] or r["shared"] > limit] == []


def test_the_number_of_points_compiles_nothing(compiled):
    assert len({record["first_rows"] for record in compiled["compiled"]}) == 1


def test_half_precision_is_pipelined_into_tensor_cores_that_sum_in_float32(compiled):
    for record in products(compiled, "*fp16", "*bf16"):
        tile_height = record["options"].get("TILE_ROWS", record["options"]["BLOCK_IN"])
        instruction = "wgmma.mma_async" if compiled["capability"] == 90 and tile_height >= 64 else "mma.sync"
        assert [found[:2] for found in record["products"]] == [[instruction, "f32"]], record
        assert len(record["operand_buffers"]) == 2 and min(record["operand_buffers"]) >= 2, record
        assert record["copies_16_bytes"] and not record["serialised"], record


def test_float32_is_rounded_only_when_torch_allows_it(compiled):
    for record in products(compiled, "*fp32"):
        assert [found[2] for found in record["products"]] == ["tf32"] * record["options"]["TF32"], record
