"""Which back end a device gets. No test here needs a GPU or Triton."""

import subprocess
import sys
import warnings

import pytest
import torch

from hypervox import kernels
from hypervox.kernels import _backends

CARD = torch.device("cuda", 0)


@pytest.fixture
def machine(monkeypatch):
    def describe(capability=(9, 0), triton=True, hip=None):
        find_spec = _backends.importlib.util.find_spec
        monkeypatch.setattr(_backends, "_chosen", {})
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        monkeypatch.setattr(torch.version, "hip", hip)
        answer = object() if triton else None
        monkeypatch.setattr(
            _backends.importlib.util,
            "find_spec",
            lambda name, *rest: answer if name == "triton" else find_spec(name, *rest),
        )

    return describe


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("capability", [(8, 0), (8, 9), (9, 0), (12, 0)])
def test_recent_cards_get_triton(machine, capability):
    machine(capability)
    assert kernels.backend_for(CARD) == "triton"
    assert kernels.backend_for(torch.device("cpu")) == "cpp"


@pytest.mark.parametrize(
    ("place", "facts", "cause"),
    [
        (CARD, {"capability": (7, 5)}, "compute capability 8.0"),
        (CARD, {"triton": False}, "Triton is not installed"),
        (CARD, {"hip": "6.2"}, "NVIDIA"),
        (torch.device("mps"), {}, "NVIDIA"),
    ],
)
def test_other_devices_get_the_reference_and_one_warning(machine, place, facts, cause):
    machine(**facts)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [kernels.backend_for(place) for _ in range(3)] == ["reference"] * 3
    assert len(caught) == 1 and cause in str(caught[0].message)


def test_the_first_choice_can_be_traced(monkeypatch):
    monkeypatch.setattr(_backends, "_chosen", {})
    traced = torch.compile(lambda x: (x + 1, kernels.backend_for(x.device)), fullgraph=True, backend="eager")
    with pytest.warns(UserWarning, match="no fast kernels"):
        assert traced(torch.ones(1, device="meta"))[1] == "reference"


def test_work_on_a_cpu_does_not_import_triton():
    code = """if True:
        import sys, torch
        from hypervox import kernels
        cells = kernels.unique(torch.zeros(2, 2, dtype=torch.int32))[0]
        kernels.convolution(torch.ones(1, 1), torch.ones(1, 1, 1), kernels.kernel_map(cells, cells, (0,), (1,)))
        print([name for name in ("triton", "torch._dynamo", "hypervox.kernels.cuda") if name in sys.modules])
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
