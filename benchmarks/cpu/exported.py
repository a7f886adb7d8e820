"""Export MinkUNet18 and a SECOND-style backbone from a small synthetic scan, and run them on another.

There is a result for each network and form: the largest error against eager over the largest output, the seconds
with maps included, and for MinkUNet18 the yardstick's `infer_share`. Needs onnxruntime, and for `aoti` a C++ compiler.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import onnxruntime
import torch
from torch import Tensor

import spconv.pytorch as sp
from hypervox import nn

from ..common import Results, Row
from ..common.arithmetic import useful_flop
from ..common.hardware import dense_rate
from ..common.libraries import Minkowski
from ..common.networks import UNet, adopt_statistics
from ..common.scans import add_scan, synthetic_street, voxels_of
from ..common.timing import median_seconds

Network = Callable[[Tensor, Tensor], Tensor]


class Second(torch.nn.Module):
    """SECOND's layers, from voxels in a grid of 1408 x 1600 x 41 to a dense view from above."""

    GRID = (41, 1600, 1408)

    def __init__(self) -> None:
        super().__init__()
        convs = [sp.SubMConv3d(width, 16, 3, bias=False, indice_key="0") for width in (4, 16)]
        for level, (fine, coarse, padding) in enumerate(((16, 32, 1), (32, 64, 1), (64, 64, (0, 1, 1))), 1):
            convs.append(sp.SparseConv3d(fine, coarse, 3, 2, padding, bias=False))
            convs += [sp.SubMConv3d(coarse, coarse, 3, bias=False, indice_key=str(level)) for _ in range(2)]
        convs.append(sp.SparseConv3d(64, 128, (3, 1, 1), (2, 1, 1), bias=False))
        units = [(conv, torch.nn.BatchNorm1d(conv.out_channels), torch.nn.ReLU()) for conv in convs]
        self.layers = sp.SparseSequential(*(layer for unit in units for layer in unit))

    def forward(self, features: Tensor, coordinates: Tensor) -> Tensor:
        return self.layers(sp.SparseConvTensor(features, coordinates, self.GRID, 1)).dense().flatten(1, 2)

    @classmethod
    def cells_in_grid(cls, cells: Tensor) -> Tensor:
        """The middle of a scan, with z first and in steps twice as long."""
        zyx = cells[:, [3, 2, 1]] // torch.tensor([2, 1, 1])
        zyx = zyx - zyx.median(0).values + torch.tensor(cls.GRID) // 2
        inside = ((zyx >= 0) & (zyx < torch.tensor(cls.GRID))).all(1)
        return torch.nn.functional.pad(zyx[inside].unique(dim=0), (1, 0)).int()


def as_onnx(net: torch.nn.Module, example: tuple[Tensor, Tensor], folder: Path) -> Network:
    nn.to_onnx(net, example, folder / "net.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(folder / "net.onnx", options)
    return lambda x, cells: torch.from_numpy(
        session.run(None, {"features": x.numpy(), "coordinates": cells.numpy()})[0]
    )


def as_aoti(net: torch.nn.Module, example: tuple[Tensor, Tensor], folder: Path) -> Network:
    rows = {0: torch.export.Dim("rows")}
    program = torch.export.export(nn.fuse(net), example, dynamic_shapes=(rows, rows))
    path = torch._inductor.aoti_compile_and_package(program, package_path=str(folder / "net.pt2"))
    return torch._inductor.aoti_load_package(path)


FORMS = {"onnx": as_onnx, "aoti": as_aoti}


@torch.no_grad()
def measure(name: str, form: str, cells: Tensor, rounds: int) -> Row:
    torch.manual_seed(0)
    net = UNet(Minkowski()) if name == "minkunet18" else Second()
    small = torch.from_numpy(voxels_of(synthetic_street(16, 300), 0.05))
    scans = [torch.nn.functional.pad(small, (1, 0)), cells]
    scans = [Second.cells_in_grid(scan) for scan in scans] if isinstance(net, Second) else scans
    example, inputs = ((torch.randn(len(scan), 4), scan) for scan in scans)
    adopt_statistics(net, *inputs)
    expected = net.eval()(*inputs)
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        exported = FORMS[form](net, example, Path(folder))
        report: Row = {"network": name, "form": form, "export_s": round(time.perf_counter() - began)}
        error = (exported(*inputs) - expected).abs().max()
        seconds = median_seconds(lambda: exported(*inputs), rounds)
    report |= {
        "error": float(error),
        "relative_error": float(error / expected.abs().max()),
        "infer_s": round(seconds, 3),
    }
    if isinstance(net, UNet):
        report["infer_share"] = round(useful_flop(cells.numpy()) / seconds / dense_rate(), 3)
    return report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_scan(parser)
    parser.add_argument("--networks", nargs="+", choices=["minkunet18", "second"], default=["minkunet18", "second"])
    parser.add_argument("--forms", nargs="+", choices=list(FORMS), default=list(FORMS))
    parser.add_argument("--rounds", type=int, default=5)


def run(args: argparse.Namespace) -> Results:
    cells = torch.from_numpy(args.scan.coordinates())
    for name in args.networks:
        for form in args.forms:
            yield measure(name, form, cells, args.rounds)
