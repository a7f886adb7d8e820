"""MinkowskiEngine 0.4: its renamed parts in this process, and the whole of it where a stand-in has chosen it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import MinkowskiEngine as ME


def test_cases_under_a_stand_in(tmp_path):
    record = tmp_path / "MinkowskiEngine-0.4.3+hypervox.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: MinkowskiEngine\nVersion: 0.4.3+hypervox\n")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", Path(__file__).with_name("minkowski04_cases.py")]
    result = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_renamed_parts_need_no_stand_in():
    x = ME.SparseTensor(feats=torch.ones(1, 1), coords=torch.IntTensor([[0, 4]]), tensor_stride=2, force_creation=True)
    shape = ME.KernelGenerator(3, 2, region_type=ME.RegionType.HYPERCROSS, dimension=1)
    layer = ME.MinkowskiConvolutionTranspose(1, 1, kernel_generator=shape, has_bias=True, generate_new_coords=True)
    out = layer(ME.SparseTensor(x.feats, coords_key=x.coords_key, coords_manager=x.coords_man))
    assert out.coords_man.get_coords(out.coords_key).tolist() == out.coords.tolist() == [[0, 3], [0, 4], [0, 5]]
    assert layer.bias is not None and ME.__version__ == "0.5.4"
    out.feats = "my own"
    assert out.feats == "my own"
    with pytest.raises(TypeError, match="has_bias or bias"):
        ME.MinkowskiConvolution(1, 1, 1, bias=True, has_bias=True, dimension=1)


@pytest.mark.parametrize("size", [3, [5, 2, 3]])
def test_a_converted_checkpoint_gives_the_same_numbers(size):
    torch.manual_seed(0)
    shape = ME.KernelGenerator(size, 1, 1, False, ME.RegionType.HYBRID, None, False, [ME.RegionType.HYPERCUBE] * 3, 3)
    old, port = (
        torch.nn.Sequential(ME.MinkowskiConvolution(2, 2, 3, dimension=3), layer)
        for layer in (
            ME.MinkowskiConvolution(2, 2, kernel_generator=shape),
            ME.MinkowskiConvolution(2, 2, size, dimension=3),
        )
    )
    x = ME.SparseTensor(torch.randn(99, 2), torch.randint(3, (99, 4)))
    port.load_state_dict(old.state_dict())
    assert not torch.allclose(port(x).F, old(x).F, atol=0.01)
    port.load_state_dict(ME.utils.convert_kernel_order(old.state_dict(), "1.*", kernel_size=size))
    torch.testing.assert_close(port(x).F, old(x).F)
    back = ME.utils.convert_kernel_order(port.state_dict(), ["1.kernel"], "hybrid", size)
    torch.testing.assert_close(back, old.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keys": "b.*"}, "matches"),
        ({"keys": "*"}, "has 8 offsets"),
        ({"keys": "*", "kernel_size": 4}, "different cells"),
    ],
)
def test_conversion_refuses(options, cause):
    with pytest.raises(ValueError, match=cause):
        ME.utils.convert_kernel_order({"a.kernel": torch.ones(8, 1, 1)}, **options)
