"""Every registered operator passes `torch.library.opcheck`. Those that gather are checked in test_gather.py."""

import pytest
import torch

from hypervox import kernels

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
    return {
        "sort_order": (cells,),
        "unique": (cells,),
        "stride": (cells, [2, 3]),
        "generate": (cells, OFFSETS, [1, 1], [2, 1]),
        "neighbour_table": (*source, *target, OFFSETS, [1, 1]),
        "kernel_map": (*source, *target, OFFSETS, [1, 1], True),
        "convolution": (features, weight, bias, like_output, True, *maps),
        "weight_gradient": (features, like_output, 3, *maps),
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
    report = torch.library.opcheck(getattr(torch.ops.hypervox, name).default, (*samples(backend, rows)[name], backend))
    assert set(report.values()) == {"SUCCESS"}
