"""Pointcept's weights, against an oracle that computes with them as they are."""

import re

import pytest
import torch

from hypervox import nn
from packages.nn.tests.pointcept_oracle import ORDERS, Oracle, random_weights
from tests import kit

load = nn.models.PointTransformerV3.from_pointcept
CONFIG = {"order": ORDERS, "enc_num_head": (1, 4, 2), "dec_num_head": (3, 2), "enc_patch_size": (16, 10, 4)}


def scan(low=0):
    """Samples of many patches, and a last one of less than a patch, with their rows mixed."""
    features, cells = kit.scan(190, extent=(11, 9, 6), low=low)
    cells[:7, 0] = 2
    return features, cells


def under(prefix, weights):
    return {prefix + name: value for name, value in weights.items()}


def linear(name, inputs, outputs):
    return under(name + ".", torch.nn.Linear(inputs, outputs).state_dict())


def assert_gives(network, inputs, expected):
    torch.testing.assert_close(network(nn.SparseTensor(*inputs)).F, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("low", [0, 4, 5, 30, 1001, 60_000])  # At 5 the greatest coordinate is 15, and the depth is 5.
def test_features_at_any_extent(low):
    weights, inputs = random_weights(), scan(low)
    assert_gives(load(weights, **CONFIG), inputs, Oracle(weights, **CONFIG)(*inputs))


@pytest.mark.parametrize(
    "change",
    [
        {"enable_flash": False},
        {"dec_patch_size": (32, 32)},
        {"order": ("hilbert-trans", "z", "hilbert")},
        {"stride": (4, 1)},
        {"stride": (4, 8)},  # The second is wider than the cube that is left.
        {"stride": (32, 2)},
    ],
    ids=str,
)
def test_settings(change):
    weights, config = random_weights(), CONFIG | change
    assert_gives(load(weights, **config), scan(), Oracle(weights, **config)(*scan()))


def test_defaults_are_pointcepts():
    weights = random_weights([(width, 4) for width in (4, 8, 8, 16, 32)], [(width, 1) for width in (8, 4, 8, 16)])
    heads = {"enc_num_head": (2, 4, 8, 16, 32), "dec_num_head": (4, 4, 8, 16)}
    orders = ("z", "z-trans", "hilbert", "hilbert-trans")
    inputs = kit.scan(1100, extent=(20, 20, 8), samples=1)
    oracle = Oracle(weights, order=orders, enc_patch_size=(1024,) * 5, **heads)
    assert_gives(load(weights), inputs, oracle(*inputs))


def test_levels_without_blocks_and_attention_without_bias():
    weights = random_weights(((4, 0), (8, 1), (6, 0)), ((6, 1), (4, 0)), qkv_bias=False)
    oracle = Oracle(weights, **CONFIG | {"enc_patch_size": (7, 10, 4)})
    assert_gives(load(weights, **CONFIG, dec_patch_size=7), scan(), oracle(*scan()))


@pytest.mark.parametrize("prefix", ["", "module.", "module._orig_mod."])
def test_a_segmentor_gives_scores(prefix):
    backbone, head = random_weights(), linear("seg_head", 6, 5)
    features = Oracle(backbone, **CONFIG)(*scan())
    checkpoint = {"epoch": 3, "state_dict": under(prefix, under("backbone.", backbone) | head)}
    assert_gives(load(checkpoint, **CONFIG), scan(), Oracle(head).linear("seg_head", features))
    assert_gives(load(under(prefix + "backbone.", backbone), **CONFIG), scan(), features)


def test_an_encoder_alone_and_with_each_head():
    encoder = random_weights(up=())
    oracle = Oracle(encoder, **CONFIG)
    features = oracle(*scan())
    found = load(encoder, **CONFIG, enc_mode=True, dec_depths=(2, 2))(nn.SparseTensor(*scan()))
    torch.testing.assert_close(found.F, features, rtol=1e-4, atol=1e-4)
    assert torch.equal(found.C, oracle.coarsest * torch.tensor([1, 4, 4, 4]))

    weights = under("backbone.", encoder) | linear("seg_head", 18, 5)
    assert_gives(load(weights, **CONFIG), scan(), Oracle(weights).linear("seg_head", oracle.pyramid))

    layers = torch.nn
    hidden = [
        [layers.Linear(a, b), layers.BatchNorm1d(b), layers.ReLU(), layers.Dropout()] for a, b in [(6, 256), (256, 128)]
    ]
    head = layers.Sequential(*hidden[0], *hidden[1], layers.Linear(128, 5))
    head(features)  # For the norms' statistics.
    means = torch.stack([features[oracle.coarsest[:, 0] == sample].mean(0) for sample in range(3)])
    weights = under("backbone.", encoder) | under("cls_head.", head.state_dict())
    assert_gives(load(weights, **CONFIG), scan(), head.eval()(means))


def with_pdnorm(*sets):
    """The first set's weights, with the norms of all."""
    weights = {}
    for name, value in sets[0].items():
        layer, part = name.rsplit(".", 1)
        if sets[0][f"{layer}.weight"].dim() == 1:
            weights |= {f"{layer}.norm.{place}.{part}": own[name] for place, own in enumerate(sets)}
        else:
            weights[name] = value
    return weights


def test_pdnorm_uses_the_norms_of_one_condition():
    plain, other = random_weights(), random_weights(seed=1)
    weights = with_pdnorm(plain, other)
    chosen = {name: value if name in weights else other[name] for name, value in plain.items()}
    network = load(weights, **CONFIG, pdnorm_conditions=("a", "b"), condition="b")
    assert_gives(network, scan(), Oracle(chosen, **CONFIG)(*scan()))
    with pytest.raises(ValueError, match=r"condition must be one of .*'a', 'b'"):
        load(weights, **CONFIG, pdnorm_conditions=("a", "b"))
    with pytest.raises(ValueError, match="PDNorm for 2 data sets"):
        load(weights, **CONFIG, condition="ScanNet")


def test_a_training_step_agrees_and_its_weights_load_again():
    weights = random_weights()
    network = load(weights, **CONFIG, drop_path=0, shuffle_orders=False).double().train()
    trained = {name: value.double() if value.dim() else value + 1 for name, value in weights.items()}
    parameters = [value.requires_grad_() for name, value in trained.items() if name.endswith(("weight", "bias"))]
    features, cells = scan(3)
    Oracle(trained, training=True, **CONFIG)(features.double(), cells).sin().mean().backward()
    network(nn.SparseTensor(features.double(), cells)).F.sin().mean().backward()
    torch.optim.SGD([*parameters, *network.parameters()], 1.0).step()
    torch.testing.assert_close(network.to_pointcept(), trained)
    torch.testing.assert_close(load(trained, **CONFIG).to_pointcept(), trained, check_dtype=False, rtol=1e-6, atol=0)
    torch.testing.assert_close(weights, random_weights(), rtol=0, atol=0)


def test_training_shuffles_the_orders():
    weights, x = random_weights(((4, 1),), ()), nn.SparseTensor(*scan())
    config = {"enc_num_head": (2,), "enc_patch_size": (16,)}
    network = load(weights, **config, order=ORDERS).train()
    candidates = [Oracle(weights, training=True, **config, order=[order])(*scan()) for order in ORDERS]
    errors = torch.tensor(
        [[kit.relative_error(out, one) for one in candidates] for out in (network(x).F for _ in range(24))]
    )
    assert errors.amin(1).max() < 1e-5
    assert set(errors.argmin(1).tolist()) == {0, 1, 2, 3}


@pytest.mark.parametrize("enable_flash", [True, False])
@pytest.mark.parametrize("rows", [0, 190])
def test_fine_tunes_under_autocast_with_a_new_head(rows, enable_flash):
    network = load(random_weights(), **CONFIG, enable_flash=enable_flash, attn_drop=0.1).train()
    network.head = nn.Linear(6, 2)
    with torch.autocast("cpu"):
        out = network(nn.SparseTensor(*(part[:rows] for part in scan()))).F
    assert out.shape == (rows, 2)
    assert all(part.isfinite().all() for part in torch.autograd.grad(out.square().sum(), list(network.parameters())))
    assert load(network.to_pointcept(), **CONFIG).head.linear.out_features == 2


def test_a_tensor_stride_is_the_unit_and_negative_coordinates_are_refused():
    network, (features, cells) = load(random_weights(), **CONFIG), scan(5)
    spaced = nn.SparseTensor(features, cells * torch.tensor([1, 3, 3, 3]), tensor_stride=3)
    assert_gives(network, (features, cells), network(spaced).F)
    with pytest.raises(ValueError, match="no negative coordinates"):
        network(nn.SparseTensor(*scan(-1)))


def test_every_weight_that_is_missing_or_misshapen_is_named():
    weights = random_weights(((4, 0), (8, 0)), ((8, 1),))
    for name, value in weights.items():
        if value.dim() and not name.endswith("qkv.bias"):  # A lone block may have none.
            with pytest.raises(ValueError, match=re.escape(name)):
                load({other: weights[other] for other in weights if other != name})
            with pytest.raises(ValueError, match=rf"1 misshapen: {re.escape(name)} is"):
                load(weights | {name: torch.cat([value, value[:1]])})


@pytest.mark.parametrize(
    ("extra", "config", "error", "message"),
    [
        ("enc.enc0.block0.attn.rpe.rpe_table", {}, NotImplementedError, "enable_rpe.*rpe_table"),
        ("embedding.stem.norm.modulation.1.weight", {}, NotImplementedError, "pdnorm_adaptive"),
        ("embedding.stem.linear.weight", {}, NotImplementedError, "PT-v3m2"),
        ("enc.enc1.block0.ls1.0.gamma", {}, ValueError, "1 unexpected: enc.enc1.block0.ls1.0.gamma"),
        (None, {"pre_norm": False}, NotImplementedError, "pre_norm=False"),
        (None, {"enable_flash": False, "dec_patch_size": 8}, NotImplementedError, "dec_patch_size must equal"),
        (None, {"patch_size": 8}, TypeError, "no argument patch_size.*enc_patch_size"),
        (None, {"enc_depths": (4, 1, 3)}, ValueError, r"enc_depths .* \[4, 1, 2\]"),
        (None, {"enc_mode": True}, ValueError, "enc_mode is True"),
        (None, {"enc_num_head": (2, 2)}, ValueError, "enc_num_head needs one value, or 3"),
        (None, {"dec_num_head": 4}, ValueError, r"dec_num_head .* \(6, 4\)"),
        (None, {"enc_patch_size": 0}, ValueError, "enc_patch_size must be"),
        (None, {"order": "z_trans"}, ValueError, "order must be"),
        (None, {"stride": 3}, ValueError, "powers of 2"),
    ],
)
def test_what_cannot_be_loaded_is_named(extra, config, error, message):
    with pytest.raises(error, match=message):
        load(random_weights() | ({extra: torch.zeros(8)} if extra else {}), **CONFIG | config)


def test_weights_of_other_networks_are_refused():
    with pytest.raises(ValueError, match=r"seg_head\.weight is \(5, 7\) in place of \(5, 6\)"):
        load(under("backbone.", random_weights()) | linear("seg_head", 7, 5), **CONFIG)
    with pytest.raises(ValueError, match=r"(?s)unexpected: proj_head\.weight.*backbone's weights alone"):
        load(under("backbone.", random_weights()) | linear("proj_head", 6, 5), **CONFIG)
    with pytest.raises(ValueError, match=r"no PT-v3m1's.*begin with stem\.0\.kernel"):
        load(nn.models.PointTransformerV3Small(3, 2).state_dict())
    with pytest.raises(TypeError, match="is a str"):
        load("model_best.pth")
