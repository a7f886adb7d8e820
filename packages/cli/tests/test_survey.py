"""From raw tiles to a delivery: what is kept, what is resumed, and what counts as a label."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hypervox import io, segment
from hypervox.cli import main
from hypervox.segment.labelling.delivery import Delivery
from hypervox.segment.training.trainer import Trainer

SAMPLES = Path(__file__).parent / "data"
NOTE = Path(".done.unfinished.json")


def codes(path):
    return io.read_points(path).fields["classification"]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture
def predict(model, cloud):
    """The command for a folder of three adjoining tiles. The confidence shows any difference in their context."""
    os.mkdir("raw")
    cloud = cloud[::2]
    tile = np.digitize(cloud.xyz[:, 0] - cloud.xyz[:, 0].min(), [13, 26])
    for number, name in enumerate("abc"):
        io.write_points(f"raw/{name}.laz", cloud[tile == number])
    return ["predict", str(model), "raw", "--confidence", "--quiet"]


@pytest.fixture
def interrupted(monkeypatch, capsys):
    """Run the command, with Ctrl-C as it starts to write b.laz, and return its message."""

    def write(self, path, chunks, original=Delivery.write):
        if path.name == "b.laz":
            raise KeyboardInterrupt
        original(self, path, chunks)

    def interrupted(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(Delivery, "write", write)
            assert main(arguments) == 130
        return capsys.readouterr().err

    return interrupted


def test_a_resumed_folder_equals_that_of_one_run(run, fails, predict, interrupted):
    run(*predict, "--out=whole")
    message = interrupted(*predict, "--out=done")
    assert message.replace(os.sep, "/").endswith(
        "1 of 3 results are written; still to write: done/b.laz, done/c.laz; repeat the run with --resume\n"
    )
    assert list(contents("done")) == ["a.laz"]
    first = os.stat("done/a.laz").st_mtime_ns
    assert "--resume" in fails(*predict, "--out=done")
    assert "another --views" in fails(*predict, "--out=done", "--resume", "--views=2")
    assert "another model" in fails("predict", "aerial", *predict[2:], "--out=done", "--resume")
    assert not run(*predict, "--out=done", "--resume").err
    assert contents("done") == contents("whole") and os.stat("done/a.laz").st_mtime_ns == first and not NOTE.exists()


def test_resuming_takes_no_outdated_result_for_finished(run, fails, predict, interrupted):
    run(*predict, "--out=whole", "--views=2")
    run(*predict, "--out=done")
    assert "1 of 3 results" in interrupted(*predict, "--out=done", "--views=2", "--overwrite")
    assert "b.laz: exists already, with 1 more" in fails(*predict, "--out=done", "--views=2", "--resume")
    assert "a.laz" not in run(*predict, "--out=done", "--views=2", "--overwrite", "--resume").out
    assert contents("done") == contents("whole")


def test_a_version_1_note_is_read(fails, predict):
    shutil.copytree("raw", "done")
    shutil.copy(SAMPLES / "unfinished_v1.json", NOTE)
    assert "another model" in fails(*predict, "--out=done", "--resume")
    NOTE.write_text("[]")
    assert "delete it" in fails(*predict, "--out=done", "--resume")


def test_resuming_draws_a_missing_picture_and_spares_its_corrected_result(run, predict):
    shutil.copytree("raw", "done")
    for name in "ac":
        Path(f"done/{name}.png").write_bytes(b"\x89PNG\r\n")
    before = contents("done")
    run(*predict, "--out=done", "--plot", "--resume")
    after = contents("done")
    assert after.pop("b.png").startswith(b"\x89PNG") and after == before


@pytest.mark.parametrize("damage", ["truncated", "empty", "broken link"])
def test_a_damaged_tile_does_not_stop_the_others(run, capsys, predict, damage):
    good = Path("raw/b.laz").read_bytes()
    os.remove("raw/b.laz")
    run(*predict, "--out=without")
    if damage == "broken link":
        os.symlink("elsewhere.laz", "raw/b.laz")
    else:
        Path("raw/b.laz").write_bytes(good[: len(good) // 2 if damage == "truncated" else 0])
    assert main([*predict, "--out=done"]) == 1
    warning, error = capsys.readouterr().err.splitlines()
    assert "b.laz: " in warning and "1 of 3 scans" in error and "b.laz" in error
    assert contents("done") == contents("without")
    assert main(["info", "raw"]) == 1 and "c.laz" in capsys.readouterr().out
    os.remove("raw/b.laz")
    Path("raw/b.laz").write_bytes(good)
    assert "a seam may show" in run(*predict, "--out=done", "--resume").err
    os.remove("done/a.laz")
    os.remove("done/c.laz")
    assert not run(*predict, "--out=done", "--resume").err
    run(*predict, "--out=whole")
    assert contents("done") == contents("whole")


@pytest.mark.parametrize(("stop", "state"), [(0, "no checkpoint was saved"), (3, "saved at step 2 of 4; repeat")])
def test_an_interrupted_training_says_what_is_saved(capsys, monkeypatch, model, scans, brief, stop, state):
    def step(self, step, batch, original=Trainer.step):
        if step == stop:
            raise KeyboardInterrupt
        return original(self, step, batch)

    shutil.copy(model, "model.pt")
    monkeypatch.setattr(Trainer, "step", step)
    assert main(["train", str(scans / "a.laz"), *brief, "--steps=4", "--checkpoint-every=2", "--overwrite"]) == 130
    assert state in capsys.readouterr().err


@pytest.mark.parametrize("name", ["in.laz", "in.ply"])
def test_classes_that_the_model_lacks_are_kept(run, model, cloud, name):
    cloud = cloud[::4]
    cloud.fields["classification"][:] = given = np.resize([0, 1, 2, 9, 17], len(cloud))
    io.write_points(name, cloud)
    assert "kept their class (9, 17)" in run("predict", model, name, "--out=kept.laz").out
    run("predict", model, name, "--out=all.laz", "--relabel")
    run("predict", model, name, "--out=apart.laz", "--field=guess")
    assert set(codes("all.laz")) <= {2, 3, 4, 5, 6}
    assert np.array_equal(codes("kept.laz"), np.where(given > 2, given, codes("all.laz")))
    assert np.array_equal(io.read_points("apart.laz").fields["guess"], codes("all.laz"))


def test_a_rest_class_neither_erases_nor_hides_other_codes(model, cloud):
    model = segment.Model.load(model)
    labeller = segment.Labeller(replace(model, classes=replace(model.classes, rest="building")))
    cloud.fields["classification"][:100] = 17
    cloud.fields["classification"][100:300] = 0
    assert (labeller.label(cloud).fields["classification"][:100] == 17).all()
    scores = labeller.evaluate(cloud)
    assert list(scores.unlisted) == [17] and scores.confusion.sum() == len(cloud) - 200
    assert scores.summary()["mean_iou_with_unlisted"] == scores.mean_iou


@pytest.mark.parametrize(("name", "code"), [("raw.laz", 0), ("raw.laz", 1), ("raw.ply", 0)])
def test_a_tile_with_no_label_is_not_scored(fails, model, scans, cloud, brief, name, code):
    cloud.fields["classification"][:] = code
    io.write_points(name, cloud)
    assert f"{name}: no point has a label" in fails("evaluate", model, scans / "a.laz", name)
    assert f"{name}: no point has a label" in fails("train", scans / "a.laz", *brief, "--val", name)


def test_evaluate_says_what_the_reference_lacks(run, model, cloud):
    truth = cloud.fields["classification"]
    truth[truth == 5] = 6
    io.write_points("ref.laz", cloud)
    printed = run("evaluate", model, "ref.laz", "--json", "--no-plot")
    assert json.loads(printed.out)["absent"] == ["vegetation"]
    is_ground = segment.Labeller(model).label(cloud).fields["classification"] == 2
    ious = [(a & b).sum() / (a | b).sum() for a, b in ((is_ground, truth == 2), (~is_ground, truth != 2))]
    assert f"counting 'vegetation' as 'building', the mean IoU is {np.mean(ious):.3f}" in printed.err


def test_validating_on_training_data_gets_a_warning(run, scans, brief):
    shutil.copy(scans / "a.laz", "copy.laz")
    message = run("train", scans / "a.laz", *brief, "--val", "copy.laz", scans / "b.laz").err
    assert "--val repeats training data (copy.laz)" in message
