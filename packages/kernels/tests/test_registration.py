"""Every registered operator passes `torch.library.opcheck`. Those that gather are checked in test_gather.py."""

import pytest
import torch

from hypervox import kernels
from hypervox.kernels._backends import load_backend

OFFSETS = [0, 0, 1, 0, -1, 1]
GATHERING = {"gather_max", "gather_products", "gather_sum", "scatter_sum", "segments"}


def samples(backend, rows):
    torch.manual_seed(0)
    cells = torch.randint(4, (rows, 3), dtype=torch.int32)
    with kernels.use_backend(backend):
        source, target = kernels.unique(cells)[0], kernels.stride(cells, [2, 2])[0]
        forward = kernels.kernel_map(source, target, OFFSETS, [1, 1], True)
        reverse = kernels.kernel_map(target, source, OFFSETS, [-1, -1], True)
    shapes = (len(source.cells), 2), (3, 2, 4), (4,), (len(target.cells), 4)
    features, weight, bias, like_output = (torch.randn(shape, requires_grad=True) for shape in shapes)
    maps = forward.parts, False, reverse.parts, False
    packed = load_backend(backend).pack_int8(weight.detach().to(torch.int8), torch.ones(2, dtype=torch.int32))
    codes, added, coding = features.detach().abs().byte(), like_output.detach().abs().byte(), torch.rand(2, 4)
    floats_and_codes = features.detach(), weight.detach().to(torch.int8)
    heads = [torch.randn(rows, 2, width) for width in (4, 4, 3)]
    order = torch.randperm(rows, dtype=torch.int32)
    ranges = (order // 2, order, order, None, torch.tensor([7]), 0.5, 0.1)
    attended = torch.ops.hypervox.attention(*heads, *ranges, backend)
    return {
        "attention": (*(part.clone().requires_grad_() for part in heads), *ranges),
        "attention_gradients": (heads[2], *attended, *heads, *ranges),
        "curve_order": (cells[:, 0], cells[:, 1:].long(), True),
        "sort_order": (cells,),
        "unique": (cells,),
        "stride": (cells, [2, 3]),
        "generate": (cells, OFFSETS, [1, 1], [2, 1]),
        "neighbour_table": (*source, *target, OFFSETS, [1, 1]),
        "kernel_map": (*source, *target, OFFSETS, [1, 1], True),
        "convolution": (features, weight, bias, like_output, True, *maps),
        "weight_gradient": (features, like_output, 3, *maps),
        "int8_convolution": (codes, packed, *torch.rand(2, 4), added, coding, True, coding, *maps[:2]),
        "int8_checked": (*floats_and_codes, bias.detach(), packed, bias.detach(), *torch.rand(2, 2, 2), *maps[:2]),
        "recode": (added, coding, coding),
        "near_points": (cells[:, 1:].float(), cells[:, 0], None, None, 1.5, 3),
    }


NAMES = list(samples("reference", 0))


def test_no_operator_is_left_out():
    registered = {
        name.removeprefix("hypervox::") for name in torch._C._dispatch_get_all_op_names() if "hypervox::" in name
    }
    assert registered == {*NAMES, *GATHERING}


@pytest.mark.parametrize(("backend", "rows"), [("cpp", 40), ("cpp", 0), ("reference", 40)])
@pytest.mark.parametrize("name", NAMES)
def test_opcheck(name, backend, rows):
    arguments = (*samples(backend, rows)[name], *[backend] * (name not in ("recode", "near_points")))
    report = torch.library.opcheck(getattr(torch.ops.hypervox, name).default, arguments)
    assert set(report.values()) == {"SUCCESS"}
