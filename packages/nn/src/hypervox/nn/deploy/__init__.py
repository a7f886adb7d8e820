"""Networks for inference, and what layers of other packages need to take part.

Layers are recognised by these methods. A method counts only on the class that defines the layer's `forward`, and only
while no hook waits for the layer, whether its own or one for all modules.

| Layer | Methods |
|---|---|
| A convolution | `foldable_weights()`, and `forward_folded(input, kernel, bias, relu)`: see `Foldable` |
| A batch norm | `foldable_norm()`, which returns the `torch.nn.BatchNorm1d` with the state. Torch's own needs none |
| A ReLU | `foldable_relu()`, which returns true. Torch's own needs none |
| A container other than `torch.nn.Sequential` | `foldable_layers()`, the list that its `forward` gives to `steps` |

`to_int8` puts `hypervox.kernels.Weights` in the place of such a convolution's one parameter other than `bias`. The
layer hands them on to `Plan.convolve` or `hypervox.kernels.convolution` as they are.
"""

from ..layers.folding import Foldable, steps
from ..layers.stock import norm_before_relu
from .fusing import fuse
from .int8 import load_int8, to_int8
from .onnx.exporting import to_onnx

__all__ = ["Foldable", "fuse", "load_int8", "norm_before_relu", "steps", "to_int8", "to_onnx"]
