"""Networks for inference, and what layers of other packages need to take part.

`fuse` finds its layers by these methods, which count only on the class that defines the layer's `forward`:

| Layer | Methods |
|---|---|
| A convolution | `foldable_weights()`, and `forward_folded(input, kernel, bias, relu)`: see `Foldable` |
| A batch norm | `foldable_norm()`, which returns the `torch.nn.BatchNorm1d` with the state. Torch's own needs none |
| A ReLU | `foldable_relu()`, which returns true. Torch's own needs none |
| A container other than `torch.nn.Sequential` | `foldable_layers()`, the list that its `forward` gives to `steps` |
"""

from .folding import Foldable, steps
from .fusing import fuse

__all__ = ["Foldable", "fuse", "steps"]
