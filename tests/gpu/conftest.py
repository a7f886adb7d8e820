"""These tests need a GPU, or the imitated card: `pytest -p tools.gpu.imitation tests/gpu`."""

import pytest
import torch


@pytest.fixture(autouse=True)
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU, or the imitated card")
    torch.manual_seed(0)


@pytest.fixture
def card(request):
    """The imitated card, whose log tells what a GPU would have been asked."""
    if not hasattr(request.config, "card"):
        pytest.skip("needs the imitated card")
    return request.config.card
