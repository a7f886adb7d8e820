"""Noticing that a program has edited coordinates which a set was made from."""

import torch
from torch import Tensor

from hypervox.kernels import internals

_EDITED = "coordinates were edited in place after a layer had used them: assign a new tensor instead"


def _counted_copy(values: Tensor) -> Tensor:
    """A copy whose edits torch counts, which it does not for one made in inference mode."""
    if torch.compiler.is_compiling():
        return values.clone()
    with torch.inference_mode(False):
        return values.clone()


class Snapshot:
    """The values that a tensor of coordinates had, for libraries whose programs may edit it between layers.

    Args:
        values: A private copy of the coordinates, which nobody edits.
        tensor: The equal tensor that the program holds. By default it is a new copy, to be handed out.

    >>> snapshot = Snapshot(torch.tensor([[0, 1]]))
    >>> snapshot.matches(snapshot.tensor), snapshot.matches(snapshot.tensor.add_(1))
    (True, False)
    """

    def __init__(self, values: Tensor, tensor: Tensor | None = None) -> None:
        self.values = values
        self.tensor = _counted_copy(values) if tensor is None else tensor
        self._edit_count = None if torch.compiler.is_compiling() else internals.edit_count(self.tensor)

    def matches(self, tensor: Tensor, *, suspect: bool = False, confirm: bool = False) -> bool:
        """Whether `tensor` has these values.

        On a CPU they are compared. A GPU would have to be waited for, so there the snapshot's own tensor is trusted
        while its version counter stands still, which it does through an edit of `.data`. A trace has no values to
        compare: it trusts that tensor alone, and asserts in the graph that it was right to.

        Args:
            tensor: Any coordinates.
            suspect: Trust nothing. A GPU is waited for, and a trace answers False.
            confirm: After trusting a tensor on a GPU, assert there that it is unedited. That takes three launches
                and no wait, and lets an inference tensor be trusted, which has no version counter.
        """
        trusted = tensor is self.tensor and not suspect
        if torch.compiler.is_compiling():
            if trusted:
                internals.assert_async((tensor == self.values).all(), _EDITED)
            return trusted
        if (tensor.shape, tensor.dtype, tensor.device) != (self.values.shape, self.values.dtype, self.values.device):
            return False
        count = internals.edit_count(tensor)
        if trusted and not tensor.is_cpu and count == self._edit_count and (confirm or count is not None):
            if confirm:
                internals.assert_async((tensor == self.values).all(), _EDITED)
            return True
        is_equal = torch.equal(tensor, self.values)
        if is_equal and tensor is self.tensor:
            self._edit_count = count
        return is_equal

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_edit_count": None}  # A copied tensor counts its edits anew.
