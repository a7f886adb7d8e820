"""The names and layouts that Pointcept gives to the weights of a `PointceptTransformer`."""

from torch import Tensor, nn

from ...layers.convolution import Convolution
from ...layers.pointwise import Linear

# Our names of layers, and Pointcept's.
_STEM = {"0": "conv", "1.bn": "norm"}
_DESCENT = {"0.linear": "proj", "2.bn": "norm.0"}
_ASCENT = {
    "coarse.0.linear": "proj.0",
    "coarse.1.bn": "proj.1",
    "skip.0.linear": "proj_skip.0",
    "skip.1.bn": "proj_skip.1",
}
_BLOCK = {
    "convolution": "cpe.0",
    "position.0": "cpe.1",
    "position.1": "cpe.2",
    "norm": "norm1.0",
    "attention.qkv": "attn.qkv",
    "attention.out": "attn.proj",
    "perceptron.0": "norm2.0",
    "perceptron.1": "mlp.0.fc1",
    "perceptron.3": "mlp.0.fc2",
}
_CLASSIFIER = {"1.linear": "0", "2.bn": "1", "5.linear": "4", "6.bn": "5", "9.linear": "8"}


def _layer_views(layer: nn.Module) -> dict[str, Tensor]:
    if not isinstance(layer, Convolution):
        return layer.state_dict()
    # Our offsets vary fastest along x. spconv's weight is (out, x, y, z, in).
    weight = layer.kernel.detach().unflatten(0, layer.kernel_generator.kernel_size).permute(4, 2, 1, 0, 3)
    return {"weight": weight} if layer.bias is None else {"weight": weight, "bias": layer.bias.detach()[0]}


def _views(module: nn.Module, prefix: str, layers: dict[str, str]) -> dict[str, Tensor]:
    return {
        f"{prefix}.{theirs}.{name}": view
        for ours, theirs in layers.items()
        for name, view in _layer_views(module.get_submodule(ours)).items()
    }


def _backbone_views(network: nn.Module) -> dict[str, Tensor]:
    part = network.get_submodule
    views = _views(part("stem"), "embedding.stem", _STEM)
    for level, descent in enumerate(part("descents").children(), 1):
        views |= _views(descent, f"enc.enc{level}.down", _DESCENT)
    for level, ascent in enumerate(part("ascents").children()):
        views |= _views(ascent, f"dec.dec{level}.up", _ASCENT)
    for side, stages in (("enc", part("encoder")), ("dec", part("decoder"))):
        for level, stage in enumerate(stages.children()):
            for place, block in enumerate(stage.children()):
                views |= _views(block, f"{side}.{side}{level}.block{place}", _BLOCK)
    return views


def pointcept_views(network: nn.Module) -> dict[str, Tensor]:
    """Pointcept's `state_dict`, as views of the network's own tensors. To write to them is to load it."""
    backbone = _backbone_views(network)
    head = network.get_submodule("head")
    if isinstance(head, nn.Identity):
        return backbone
    views = {f"backbone.{name}": view for name, view in backbone.items()}
    if isinstance(head, Linear):
        return views | head.linear.state_dict(prefix="seg_head.")
    if dict(head.named_modules()).keys() >= _CLASSIFIER.keys():
        return views | _views(head, "cls_head", _CLASSIFIER)
    raise TypeError(f"Pointcept has no such head as this {type(head).__name__}: store the network's own state_dict")
