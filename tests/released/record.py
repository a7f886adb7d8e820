"""Store what users keep, as the installed version writes it: ``python record.py VERSION``, once for each release."""

import sys
from pathlib import Path

import torch

from hypervox import nn


class EveryOperator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.down = torch.nn.Sequential(nn.Convolution(3, 4, 3, 2, dimension=2), nn.BatchNorm(4), nn.ReLU())
        self.block = nn.BasicBlock(4, 4, dimension=2)
        self.grow = nn.GenerativeConvolutionTranspose(4, 3, 2, 2, bias=True, dimension=2)
        self.pool, self.prune = nn.MaxPooling(3, dimension=2), nn.Pruning()

    def forward(self, features, points):
        field = nn.TensorField(features, points)
        grown = self.grow(self.block(self.down(field.sparse())))
        out = self.pool(self.prune(grown, grown.C[:, 1] % 3 > 0) + field.splat())
        return out.interpolate(field).F


def scan(points):
    return torch.randn(points, 3), torch.rand(points, 3) * torch.tensor([0, 20, 20])


def record(folder):
    torch.manual_seed(0)
    schemas = [str(schema) for schema in torch._C._jit_get_all_schemas() if schema.name.startswith("hypervox::")]
    (folder / "schemas.txt").write_text("".join(f"{schema}\n" for schema in sorted(schemas)))

    model, points, other = nn.fuse(EveryOperator()), torch.export.Dim("points"), scan(90)
    program = torch.export.export(model, scan(40), dynamic_shapes=({0: points}, {0: points}))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It holds the paths of the machine that exported it.
    torch.export.save(program, folder / "program.pt2")
    torch.save((other, model(*other)), folder / "program_case.pt")


if __name__ == "__main__":
    record(Path(__file__).parent / sys.argv[1])
