import numpy as np
import pytest
import torch

from hypervox.quantize import _arrays, _events, _pyramid, _voxelize


@pytest.fixture(params=["array", "tensor", "device path"])
def wrap(request, monkeypatch):
    """Makes inputs of one kind. The last sends CPU tensors through the code that CUDA tensors take."""
    if request.param == "device path":
        for module in (_voxelize, _pyramid, _events):
            monkeypatch.setattr(module, "needs_torch", _arrays.is_tensor)
    return np.asarray if request.param == "array" else lambda values: torch.from_numpy(np.array(values))
