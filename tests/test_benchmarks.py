"""The benchmarks' own logic: what they refuse, whom they race, and when they call two outputs the same."""

import json
import re

import numpy as np
import pytest
import torch

from benchmarks.__main__ import parse
from benchmarks.common.libraries import LIBRARIES
from benchmarks.common.networks import IN_CHANNELS, NETWORKS
from benchmarks.gpu import peers
from benchmarks.gpu.agreement import agreement, in_order
from benchmarks.gpu.report import Report
from benchmarks.registry import CASES
from tests import kit
from tools.workspace import ROOT


def results_of(*arguments):
    args = parse(list(map(str, arguments)))
    return json.loads(json.dumps(list(args.run(args))))


@pytest.fixture
def scan_file(tmp_path):
    np.save(tmp_path / "scan.npy", kit.cells(60, samples=1).numpy()[:, 1:])
    return tmp_path / "scan.npy"


def test_the_readme_names_every_case():
    names = re.findall(r"`([\w-]+)`", (ROOT / "benchmarks/README.md").read_text("utf-8"))
    assert CASES.keys() - set(names) == set()


def test_the_layers_run_on_a_scan_from_a_file(scan_file):
    (result,) = results_of("layers", f"--scan={scan_file},1", "--channels=8", "--repeats=1")
    assert result["voxels"] == 60
    assert result["over_convolution"]["convolution"] == {"cached": 1, "fresh": 1, "training": 1}


@pytest.mark.parametrize(("ending", "cause"), [("", "expected"), (",0", "positive"), (".gone,1", "No such file")])
def test_a_bad_scan_is_refused_before_the_run(scan_file, capsys, ending, cause):
    with pytest.raises(SystemExit):
        parse(["layers", f"--scan={scan_file}{ending}"])
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(("network", "parameters"), [("unet", 21_708_224), ("detector", 2_644_512)])
def test_a_network_has_the_same_size_in_every_library(network, parameters):
    for library in ("me", "spconv", "torchsparse"):
        net = NETWORKS[network](LIBRARIES[library]())
        assert sum(parameter.numel() for parameter in net.parameters()) == parameters


def test_outputs_agree_in_any_row_order_and_in_no_other_way():
    features, coordinates = kit.scan(50, IN_CHANNELS)
    ours = in_order(coordinates, features)

    def agrees(coordinates, features):
        return agreement(ours, in_order(coordinates, features), "float16")["agrees"]

    assert agrees(coordinates.flip(0), features.flip(0).half())
    assert not agrees(coordinates, features.flip(0))
    assert not agrees(coordinates + 1, features)
    assert not agrees(coordinates[1:], features[1:])
    assert not agrees(coordinates, torch.full_like(features, torch.nan))


def test_the_real_spconv_is_the_peer_wherever_it_has_a_build(tmp_path):
    assert peers.choose(tmp_path, "sm_90", is_rehearsal=False) == peers.SPCONV_TRITON
    peers.SPCONV.folder(tmp_path).mkdir()
    assert peers.choose(tmp_path, "sm_90", is_rehearsal=False) == peers.SPCONV
    for architecture in ("sm_120", "amd"):
        assert peers.choose(tmp_path, architecture, is_rehearsal=False) == peers.SPCONV_TRITON


def test_a_race_is_scored_and_drawn(tmp_path):
    def lines(*results):
        case = {"scene": "street", "network": "unet", "precision": "tf32", "step": "infer", "voxels": 9}
        return "\n".join(json.dumps({**case, "batch": batch, **result}) for batch, result in enumerate(results, 1))

    report = Report(tmp_path, rehearsal=False)
    report.peer = peers.SPCONV
    report.add("machine", "ok", 0, json.dumps(dict.fromkeys(["gpu", "processor", "torch", "triton"], "synthetic")))
    report.add("race_ours", "ok", 0, lines(*[{"ms": 10, "peak_mb": 100}] * 6))
    won = {"ms": 15, "peak_mb": 100, "agrees": True}
    lost = [won | {"ms": 14}, won | {"peak_mb": 99}, won | {"agrees": False}, {"out_of_memory": True}]
    report.add("race_peer", "out of time", 0, lines(won, *lost) + '\n{"half a li')

    race = json.loads((tmp_path / "gpu.json").read_text())["race"]
    assert [row.get("meets_targets") for row in race] == [True, False, False, False, None, None]
    assert not report.passed()
    results_of("gpu-chart", tmp_path / "gpu.json")
    assert (tmp_path / "gpu.png").read_bytes().startswith(b"\x89PNG")
