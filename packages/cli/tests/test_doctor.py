"""`hypervox doctor`."""

import argparse
import re

import pytest
import torch

from hypervox import kernels
from hypervox.cli import _doctor
from hypervox.kernels import cpu


@pytest.fixture
def doctor(capsys):
    def doctor():
        parser = argparse.ArgumentParser()
        _doctor.add_parser(parser.add_subparsers())
        options = parser.parse_args(["doctor"])
        return options.run(options), capsys.readouterr().out

    return doctor


def test_a_sound_installation(doctor):
    status, text = doctor()
    assert status == 0
    assert re.search(rf"torch +{re.escape(torch.__version__)}\n", text)
    assert re.search(rf"instruction set +{kernels.instruction_set()} ", text)
    assert re.search(rf"threads +{torch.get_num_threads()}\n", text)
    assert re.search(r"cpu\n +back end +cpp\n", text)
    assert text.count(" ok, ") == 3 * (1 + torch.cuda.device_count())


@pytest.mark.parametrize("factor", [1.1, float("nan")])
def test_a_wrong_result_is_reported(doctor, monkeypatch, factor):
    right = cpu.weight_gradient
    monkeypatch.setattr(cpu, "weight_gradient", lambda *inputs: right(*inputs) * factor)
    status, text = doctor()
    assert status == 1 and text.count("WRONG") == 3


def test_a_device_that_fails_is_reported_after_those_that_work(doctor, monkeypatch):
    def broken(device):
        raise RuntimeError("the driver is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", broken)
    status, text = doctor()
    assert status == 1 and text.count(" ok, ") == 3
    assert text.endswith("cuda:0\n  FAILED: RuntimeError: the driver is too old\n")
