"""`to_onnx`: trace a module, have torch's exporter translate it, and write the file."""

import importlib.util
import os
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from hypervox.coords import atomic_write


def to_onnx(
    module: nn.Module,
    example_inputs: Sequence[Tensor] | Tensor,
    path: str | os.PathLike[str],
    *,
    dynamic_shapes: Any = None,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write what ``module.eval()`` computes as one ONNX file of standard operators, for any number of points.

    The file builds its own maps, and needs neither torch nor hypervox to run. The module is left as it is: a copy is
    fused and traced. Whatever the trace assumes about the input is checked in the file. This needs the extra `onnx`.

    Args:
        module: Takes plain tensors, and builds its sparse tensors inside. It returns a tensor, named `output`; a tuple
            of them, named `output_0` and so on; or a dictionary of them, named by their keys.
        example_inputs: The arguments of `forward`, whose parameters name the file's inputs. A few rows will do.
        path: The file. It is replaced only once the new one is whole.
        dynamic_shapes: As for `torch.export.export`. By default the first axis of each input is free, and no other.
        metadata: Text to store in the file.

    Raises:
        NotImplementedError: The module does something that ONNX cannot hold, which the message names.
    """
    if not all(map(importlib.util.find_spec, ("onnx", "onnxscript"))):
        raise ImportError("export to ONNX needs onnx and onnxscript: install hypervox with its extra `onnx`")
    # Late, since torch's tracer alone takes 30 MiB and half a second to import.
    from .tracing import trace
    from .translating import translate

    inputs = (example_inputs,) if isinstance(example_inputs, Tensor) else tuple(example_inputs)
    if any(not isinstance(text, str) for entry in (metadata or {}).items() for text in entry):
        raise TypeError("the keys and values of the metadata must be strings")
    with atomic_write(path) as file:  # Opened first, so that a bad path is reported before the slow part.
        file.write(translate(*trace(module, inputs, dynamic_shapes), metadata or {}))
