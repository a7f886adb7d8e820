"""spconv's recorded results, names and refusals.

`spconv.npz` has what the CPU wheel of spconv 2.3.8 gave on one thread. That wheel has no backward pass, so gradients
come from dense torch operators that first reproduced its results, as do the cases marked `derived`.
"""

import inspect
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import pytest
import torch

import spconv.pytorch as sp
from tests.conformance.fronts_kit import compare, forward_part, load
from tests.conformance.spconv_cases import CASES, SpconvKit

RECORDED = load(Path(__file__).with_name("spconv.npz"))
NAMES = [line.split() for line in Path(__file__).with_name("spconv_api.txt").read_text().splitlines()[1:]]
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", CASES)
def test_forward(name, device):
    compare(CASES.run(name, sp, device), forward_part(RECORDED[name]))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [name for name in CASES if any(key.startswith("grad.") for key in RECORDED[name])])
def test_gradients(name, device):
    compare(CASES.run(name, sp, device, backward=True), RECORDED[name])


@pytest.mark.parametrize("row", NAMES, ids=lambda row: row[0])
def test_name(row):
    (module, attribute), expected = row[0].split(":"), row[1:]
    found = attrgetter(attribute)(import_module(module))
    found = found.__init__ if inspect.isclass(found) else found
    parameters = [p for p in inspect.signature(found).parameters.values() if p.name != "self"] if expected else []
    pairs = zip(parameters, expected, strict=False)
    assert [f"{p.name}={p.default!r}" if "=" in word else p.name for p, word in pairs] == expected


def test_version_reads_as_its_users_read_it():
    version = import_module("spconv").__version__
    assert version >= "2.0.0" and float(version[2:]) >= 2.2


def test_has_no_1x_voxel_generator():
    """Programs take its presence to mean spconv 1."""
    assert not {"VoxelGenerator", "VoxelGeneratorV2"} & set(dir(import_module("spconv.utils")))


def test_layers_inherit_a_loader_set_on_their_base(monkeypatch):
    seen = []
    monkeypatch.setattr(sp.SparseModule, "_version", 2)
    monkeypatch.setattr(
        sp.SparseModule,
        "_load_from_state_dict",
        lambda self, state, prefix, metadata, *_: seen.append(metadata["version"]),
    )
    layer = sp.SubMConv3d(3, 2, 3)
    layer.load_state_dict(layer.state_dict())
    assert seen == [2]


def test_knows_its_own_modules():
    modules = [sp.SubMConv3d(3, 2, 3), sp.SparseSequential(), sp.SparseReLU(), torch.nn.ReLU(), sp.Identity()]
    assert list(map(sp.modules.is_spconv_module, modules)) == [True, True, True, False, False]


REFUSED = {
    "even_submanifold_kernel": lambda: [sp.SubMConv3d(3, 3, 2)],
    "groups": lambda: [sp.SubMConv3d(3, 3, 3, groups=3)],
    "wrong_width": lambda: [sp.SubMConv3d(4, 3, 3)],
    "key_shared_by_two_kernels": lambda: [
        sp.SubMConv3d(3, 3, (1, 3, 3), indice_key="k"),
        sp.SubMConv3d(3, 3, (3, 1, 3), indice_key="k"),
    ],
    "key_of_a_strided_layer_used_twice": lambda: [sp.SparseConv3d(3, 3, 3, 2, 1, indice_key="k") for _ in range(2)],
    "inverse_of_an_unknown_key": lambda: [sp.SparseInverseConv3d(3, 3, 3, "k")],
    "inverse_of_a_submanifold_layer": lambda: [
        sp.SubMConv3d(3, 3, 3, indice_key="k"),
        sp.SparseInverseConv3d(3, 3, 3, "k"),
    ],
    "inverse_with_another_kernel": lambda: [
        sp.SparseConv3d(3, 3, 2, 2, indice_key="k"),
        sp.SparseInverseConv3d(3, 3, 3, "k"),
    ],
    "window_larger_than_the_grid": lambda: [sp.SparseConv3d(3, 3, 7, 2)],
}


@pytest.mark.parametrize("name", REFUSED)
def test_refuses(name):
    x, _ = SpconvKit(name).sparse(sp)
    with pytest.raises(ValueError):
        sp.SparseSequential(*REFUSED[name]())(x)
