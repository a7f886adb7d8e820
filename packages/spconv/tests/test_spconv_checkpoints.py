"""Weights in old layouts, models that spconv pickled, and programs for spconv 1."""

from pathlib import Path

import pytest
import torch

import spconv
import spconv.pytorch as sp
from hypervox.nn import fuse
from packages.spconv.tests.oracle import sparse

LAYOUTS = {"RSCK": (1, 2, 3, 4, 0), "RSKC": (1, 2, 3, 0, 4), "KRSC": (0, 1, 2, 3, 4)}


def loaded(weight, *arguments):
    net = sp.SparseSequential(sp.SubMConv3d(*arguments, bias=False))
    state = {"0.weight": weight}
    net.load_state_dict(state)
    assert state["0.weight"] is weight
    return net[0].weight


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("inputs", "outputs"), [(2, 4), (1, 1)])
def test_a_layout_is_known_by_its_shape(layout, inputs, outputs):
    weight = torch.randn(outputs, 3, 1, 5, inputs)
    assert torch.equal(loaded(weight.permute(LAYOUTS[layout]), inputs, outputs, (3, 1, 5)), weight)


@pytest.mark.parametrize("layout", ["RSCK", "RSKC"])
def test_a_square_weight_needs_its_layout_named(layout, monkeypatch):
    weight, cube = torch.randn(4, 3, 3, 3, 4), torch.randn(3, 3, 3, 3, 3)
    with pytest.raises(ValueError, match=r"0\.weight has an old layout.*SAVED_WEIGHT_LAYOUT"):
        loaded(weight.permute(LAYOUTS[layout]), 4, 4, 3)
    assert torch.equal(loaded(cube, 3, 3, 3), cube)
    monkeypatch.setattr(spconv.constants, "SAVED_WEIGHT_LAYOUT", layout)
    assert torch.equal(loaded(weight.permute(LAYOUTS[layout]), 4, 4, 3), weight)
    assert torch.equal(loaded(cube.permute(LAYOUTS[layout]), 3, 3, 3), cube)
    assert torch.equal(loaded(weight, 4, 4, 3), weight)


@pytest.mark.parametrize("outputs", [2, 3])
def test_an_old_one_cell_kernel_computes_what_it_did(outputs):
    x, layer = sparse(), sp.SubMConv3d(3, outputs, 1, bias=False).double()
    matrix = torch.randn(3, outputs, dtype=torch.float64)
    layer.load_state_dict({"weight": matrix[None, None, None]})
    torch.testing.assert_close(layer(x).features, x.features @ matrix)


def test_a_programs_own_converter_gets_the_weight_as_it_was_saved(monkeypatch):
    def convert(self, state, prefix, *others):
        for hook in self._load_state_dict_pre_hooks.values():
            hook(state, prefix, *others)
        for name, parameter in self.named_parameters(recurse=False):
            parameter.data.copy_(state[prefix + name].movedim(-1, 0))

    monkeypatch.setattr(sp.SparseModule, "_load_from_state_dict", convert)
    weight = torch.randn(4, 3, 3, 3, 2)
    assert torch.equal(loaded(weight.permute(LAYOUTS["RSCK"]), 2, 4, 3), weight)


def test_a_model_that_spconv_pickled_gives_its_result(tmp_path):
    """spconv 2.3.8 saved this untrained model, with a synthetic input and its own output."""
    saved = torch.load(Path(__file__).with_name("data") / "model_2.3.8.pt", weights_only=False)
    model, x = saved["model"], sp.SparseConvTensor(saved["features"], saved["indices"], [4, 4, 4], 2)
    model.load_state_dict(model.state_dict())
    torch.save(model, tmp_path / "again.pt")
    for copy in (model, fuse(model), torch.load(tmp_path / "again.pt", weights_only=False)):
        torch.testing.assert_close(copy(x), saved["dense"])
    assert model[3].get_max_num_voxels() == len(model[3](model[0](x)).features)
    assert "SubMConv3d(2, 3, kernel_size=[3, 3, 3]" in repr(model)


def test_a_program_for_spconv_1():
    from spconv.modules import SparseModule

    x, layer = sparse(), spconv.SubMConv3d(3, 3, 3, use_hash=False).double()
    y = spconv.SparseSequential(layer)(x)
    y.features += x.features
    y += x
    assert isinstance(layer, SparseModule) and isinstance(layer, spconv.conv.SparseConvolution)
    torch.testing.assert_close(y.features, layer(x).features + 2 * x.features)
