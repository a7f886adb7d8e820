"""Activation checkpointing, saved-tensor hooks and dispatch modes, against the same step with none of them."""

import contextlib
import functools

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import FlopCounterMode

import spconv.pytorch as spconv
import torchsparse
import torchsparse.nn as spnn
from hypervox import nn
from tests import kit


class Native(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(
            nn.Convolution(3, 4, 3, dimension=3),
            nn.BatchNorm(4),
            nn.ReLU(),
            nn.Convolution(4, 4, 3, 2, dimension=3),
            nn.MaxPooling(3, 1, dimension=3),
            nn.ChannelwiseConvolution(4, 3, bias=True, dimension=3),
            nn.InstanceNorm(4),
            nn.ConvolutionTranspose(4, 3, 3, 2, dimension=3),
        )

    def sparse(self, features, cells):
        return nn.SparseTensor(features, cells)

    def rows(self, x):
        return x.F

    def with_rows(self, x, features):
        return x.with_features(features)

    def part(self, x):
        return self.rows(self.layers(x))

    def forward(self, features, cells):
        return self.part(self.sparse(features, cells))


class Spconv(Native):
    def __init__(self):
        super().__init__()
        self.layers = spconv.SparseSequential(
            spconv.SubMConv3d(3, 4, 3, indice_key="fine"),
            torch.nn.BatchNorm1d(4),
            torch.nn.ReLU(),
            spconv.SparseConv3d(4, 4, 3, 2, 1, indice_key="down"),
            spconv.SubMConv3d(4, 4, 3),
            spconv.SparseInverseConv3d(4, 4, 3, indice_key="down"),
            spconv.SubMConv3d(4, 3, 3, indice_key="fine"),
        )

    def sparse(self, features, cells):
        return spconv.SparseConvTensor(features, cells, [8, 8, 8], 2)

    def rows(self, x):
        return x.features

    def with_rows(self, x, features):
        return x.replace_feature(features)


class Torchsparse(Native):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(
            spnn.Conv3d(3, 4, 3),
            spnn.BatchNorm(4),
            spnn.ReLU(False),
            spnn.Conv3d(4, 4, 2, 2),
            spnn.Conv3d(4, 4, 3),
            spnn.Conv3d(4, 3, 2, 2, transposed=True),
        )

    def sparse(self, features, cells):
        return torchsparse.SparseTensor(features, cells)

    def with_rows(self, x, features):
        return torchsparse.SparseTensor(features, x.coords)


def selective(policy, allow_mutation=False):
    contexts = functools.partial(create_selective_checkpoint_contexts, policy, allow_mutation)
    return functools.partial(checkpoint, use_reentrant=False, context_fn=contexts)


def saving(wanted):
    return lambda _, operator, *__, **___: (
        CheckpointPolicy.MUST_SAVE if wanted(operator) else CheckpointPolicy.PREFER_RECOMPUTE
    )


def inside(context):
    def run(function, *inputs):
        with context():
            return function(*inputs)

    return run


def counter():
    return FlopCounterMode(display=False)


WRAPPERS = {
    "plain": functools.partial(checkpoint, use_reentrant=False),
    "save_nothing": selective([]),
    "save_ours": selective(saving(lambda operator: operator.namespace == "hypervox")),
    # Batch norm counts its batches in place, which torch refuses under this policy unless it is told.
    "save_all": selective(saving(lambda operator: True), allow_mutation=True),
    "save_on_cpu": inside(torch.autograd.graph.save_on_cpu),
    "copying_hooks": inside(lambda: torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone)),
    "under_another_mode": lambda function, *inputs: selective([])(inside(counter), function, *inputs),
}


@pytest.fixture(params=[Native, Spconv, Torchsparse])
def case(request):
    """A model, its inputs, and a function that checks the gradients of an output of it."""
    torch.manual_seed(0)
    model = request.param().double()
    features, cells = kit.scan(150, dtype=torch.float64)
    leaves = [features.requires_grad_(), *model.parameters()]

    def gradients(out):
        for leaf in leaves:
            leaf.grad = None
        out.sin().sum().backward()
        return [leaf.grad for leaf in leaves]

    def check(out):
        torch.testing.assert_close(gradients(out), gradients(model(features, cells)))

    return model, features, cells, check


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_round_the_whole_model(case, wrapper):
    model, features, cells, check = case
    check(WRAPPERS[wrapper](model, features, cells))


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_round_a_part_whose_first_pass_fills_the_caches(case, wrapper):
    model, features, cells, check = case
    x = model.sparse(features, cells)
    check(WRAPPERS[wrapper](model.part, x))
    check(WRAPPERS[wrapper](model.part, x))


def test_reentrant_checkpointing(case):
    model, features, cells, check = case
    x = model.sparse(features, cells)
    check(checkpoint(lambda rows: model.part(model.with_rows(x, rows)), features, use_reentrant=True))


def test_a_saved_operator_is_not_run_again(case):
    model, features, cells, _ = case

    def flops(run):
        with counter() as found:
            run(model, features, cells).sum().backward()
        return found.get_total_flops()

    plain = flops(inside(contextlib.nullcontext))
    assert flops(WRAPPERS["save_ours"]) == plain < flops(WRAPPERS["save_nothing"])


def test_the_flop_counter_round_both_passes(case):
    model, features, cells, check = case
    with counter():
        check(checkpoint(model, features, cells, use_reentrant=False))


def test_fake_tensors_leave_nothing_in_a_real_cache():
    model = Native().eval()
    features, cells = kit.scan(150)
    x = model.sparse(features, cells)
    with torch.no_grad():
        with FakeTensorMode(allow_non_fake_inputs=True) as mode:
            assert model.part(x.with_features(mode.from_tensor(features))).shape == (150, 3)
        torch.testing.assert_close(model.part(x), model(features, cells))


def test_a_tracer_sees_the_maps_being_built():
    layer = nn.Convolution(3, 4, 3, dimension=3)

    def run(features, cells):
        return layer(nn.SparseTensor(features, cells)).F

    other = kit.scan(150, seed=1)
    torch.testing.assert_close(make_fx(run)(*kit.scan(150))(*other), run(*other))
