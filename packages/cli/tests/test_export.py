import importlib.util

from hypervox import segment


def test_it_names_the_columns(run, model, monkeypatch):
    calls = []
    monkeypatch.setattr(
        segment, "export", lambda *given, **_: calls.append(given) or ["intensity", "red"], raising=False
    )
    assert "intensity, red" in "".join(run("export", model, "--out=model.onnx"))
    assert [tuple(map(str, given)) for given in calls] == [(str(model), "model.onnx")]


def test_faults_are_named(fails, model, monkeypatch):
    assert ".onnx" in fails("export", model, "--out=model.pt")
    assert "nowhere" in fails("export", model, "--out=nowhere/model.onnx")
    assert "absent.pt" in fails("export", "absent.pt", "--out=model.onnx")
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name, *rest: None if name == "onnx" else find(name, *rest))
    assert "extra `onnx`" in fails("export", model, "--out=model.onnx")
