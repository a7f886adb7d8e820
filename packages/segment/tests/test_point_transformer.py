import numpy as np
import pytest
import torch

from hypervox import segment
from tests import kit


class Killed(Exception):
    pass


def test_it_learns_labels_resumes_bit_for_bit_and_exports(monkeypatch):
    scene = segment.synthetic_scene(0, side=32, density=4)
    options = {"architecture": "pointtransformerv3small", "steps": 24, "batch_size": 2, "crop_voxels": 700}
    whole = segment.train(scene, 0.5, **options)
    assert segment.Labeller(whole).evaluate(scene).summary()["accuracy"] > 0.85

    save, before = segment.Model.save, torch.get_rng_state()

    def save_and_die(model, path, **options):
        save(model, path, **options)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(segment.Model, "save", save_and_die)
        segment.train(scene, 0.5, **options | {"steps": 3}, out="a.pt", checkpoint_every=1)
    assert torch.equal(torch.get_rng_state(), before)
    torch.manual_seed(7)
    runs = [segment.train(scene, 0.5, **options | {"steps": 3}, out=name, resume=True) for name in ("a.pt", "b.pt")]
    torch.testing.assert_close(*(run.network.state_dict() for run in runs), rtol=0, atol=0)

    pytest.importorskip("onnxscript")
    columns = segment.export(whole, "model.onnx")
    fields = torch.tensor(np.column_stack([scene.fields[name] for name in columns]).astype("f4"))
    codes, _ = kit.run_onnx("model.onnx", torch.from_numpy(scene.xyz), fields)
    expected = segment.Labeller(whole).label(scene, field="found").fields["found"]
    assert (codes.numpy() == expected).mean() > 0.999
