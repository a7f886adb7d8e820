"""Every case gives what torchsparse 1.4.0 or 2.1.0 gave, and every name that its users import exists.

A process has one generation. `packages/torchsparse/tests/test_generations.py` runs this file again under 1.4.

1.4.0's values come from its CPU build, with neighbours hashed one sample at a time, as its CUDA kernel does. 2.1's come
from its Python layer and its map-building CUDA kernels, run thread by thread on a CPU. Gradients come from a dense
torch version that first had to reproduce those results.
"""

import inspect
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import pytest
import torch

import torchsparse
from tests.conformance import torchsparse_cases
from tests.conformance.fronts_kit import compare, forward_part, load

GENERATION = torchsparse.__version__[0]
SUITE = torchsparse_cases.OLD if GENERATION == "1" else torchsparse_cases.NEW
RECORDED = load(Path(__file__).with_name(f"torchsparse{GENERATION}.npz"))
NAMES = Path(__file__).with_name(f"torchsparse{GENERATION}_api.txt").read_text().splitlines()[1:]
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", SUITE)
def test_forward(name, device):
    compare(SUITE.run(name, torchsparse, device), forward_part(RECORDED[name]))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [name for name in SUITE if any(key.startswith("grad.") for key in RECORDED[name])])
def test_gradients(name, device):
    compare(SUITE.run(name, torchsparse, device, backward=True), RECORDED[name])


@pytest.mark.parametrize("row", NAMES, ids=lambda row: row.split()[0])
def test_name(row):
    place, *expected = row.split()
    module, attribute = place.split(":")
    found = attrgetter(attribute)(import_module(module))
    found = found.__init__ if inspect.isclass(found) else found
    parameters = [p for p in inspect.signature(found).parameters.values() if p.name != "self"] if expected else []
    pairs = zip(parameters, expected, strict=False)
    assert [f"{p.name}={p.default!r}" if "=" in word else p.name for p, word in pairs] == expected
