"""Which back end a device gets. No test here needs a GPU or Triton."""

import importlib.util
import subprocess
import sys
import warnings
from types import SimpleNamespace

import pytest
import torch

from hypervox import kernels
from hypervox.kernels import _backends, _support

CARD = torch.device("cuda", 0)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def describe(capability=(9, 0), triton=True, amd=None, compiler="gcc", start=lambda: None, early=False):
        find_spec, answer = importlib.util.find_spec, object() if triton else None
        monkeypatch.setattr(
            importlib.util, "find_spec", lambda name, *rest: answer if name == "triton" else find_spec(name, *rest)
        )
        monkeypatch.setattr(_backends, "_chosen", {})
        monkeypatch.setattr(_support, "_start_triton", start)
        monkeypatch.setattr(_support, "is_triton_early", lambda: early)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(gcnArchName=amd))
        monkeypatch.setattr(torch.version, "hip", amd and "6.2")
        (tmp_path / compiler).touch(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CC", raising=False)

    return describe


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "facts",
    [
        *({"capability": capability} for capability in [(7, 5), (8, 0), (8, 9), (9, 0), (12, 0)]),
        {"amd": "gfx942:sramecc+:xnack-"},
        {"compiler": "clang"},
        {"capability": (7, 5), "early": True},
    ],
    ids=str,
)
def test_common_cards_get_triton(machine, facts):
    machine(**facts)
    assert kernels.backend_for(CARD) == "triton"
    assert kernels.backend_for(torch.device("cpu")) == "cpp"


@pytest.mark.filterwarnings("error")
def test_a_compiler_that_only_cc_names_is_found(machine, monkeypatch):
    machine(compiler="x86_64-conda-linux-gnu-cc")
    monkeypatch.setenv("CC", "x86_64-conda-linux-gnu-cc")
    assert kernels.backend_for(CARD) == "triton"


@pytest.mark.parametrize(
    ("place", "facts", "cause"),
    [
        (CARD, {"capability": (7, 0)}, "compute capability 7.5"),
        (CARD, {"triton": False}, "Triton is not installed"),
        (CARD, {"amd": "gfx90a:xnack-"}, "not gfx90a"),
        (CARD, {"amd": "gfx942", "early": True}, "Triton 3.6 or later"),
        pytest.param(
            CARD,
            {"compiler": "rustc"},
            "install gcc",
            marks=pytest.mark.skipif(sys.platform == "win32", reason="Triton brings one"),
        ),
        (CARD, {"start": lambda: open("Python.h")}, "Python.h"),  # noqa: SIM115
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
