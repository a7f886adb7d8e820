"""What the tests of several packages share. Import it as ``from tests import kit``."""

import math

import pytest
import torch


def cells(rows, extent=(8, 8, 8), *, samples=2, low=0, repeats=0, seed=0):
    """Int32 `(rows + repeats, 1 + D)` coordinates in random order, batch index first.

    `rows` of them are distinct, in a box of `extent` cells that starts at `low`. The others repeat one of those.
    """
    generator = torch.Generator().manual_seed(seed)
    shape = (samples, *extent)
    if rows > math.prod(shape):
        raise ValueError(f"a box of {shape} has no room for {rows} rows")
    places = torch.randperm(math.prod(shape), generator=generator)[:rows]
    places = torch.cat([places, places[torch.arange(repeats) // 2]])
    places = places[torch.randperm(len(places), generator=generator)]
    found = torch.stack(torch.unravel_index(places, shape), 1)
    found[:, 1:] += low
    return found.int()


def scan(rows, channels=3, extent=(8, 8, 8), *, dtype=torch.float32, seed=0, **options):
    """Normally distributed features, and the `cells` that they lie on."""
    coordinates = cells(rows, extent, seed=seed, **options)
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(len(coordinates), channels, generator=generator, dtype=dtype), coordinates


def relative_error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


def run_onnx(path, *inputs):
    """The outputs of an ONNX file for its inputs, in their order. Without onnxruntime, the test is skipped."""
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = runtime.InferenceSession(str(path), options)
    feed = {port.name: value.numpy() for port, value in zip(session.get_inputs(), inputs, strict=True)}
    return [torch.from_numpy(output) for output in session.run(None, feed)]
