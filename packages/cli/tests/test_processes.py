"""Two gloo processes against one. Run as a script under torchrun, this file is the two."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from hypervox import io, segment
from hypervox.cli import main
from hypervox.segment._processes import Process
from hypervox.segment.data.spill import Scratch
from hypervox.segment.training.batches import Batch, Batches
from hypervox.segment.training.first_model import Wishes, new_model
from hypervox.segment.training.trainer import Trainer
from hypervox.segment.training.training_set import TrainingSet

# Three crops are shared unequally, and one leaves the second process with nothing.
BATCH_SIZES = (3, 1)


def model_and_batch(scans, places):
    found = segment.find_scans(scans / "a.laz")
    torch.manual_seed(0)
    model = new_model(Wishes(0.5, None, None, None, None, None), found, progress=False)
    with Scratch(None) as scratch:
        batch = Batches(TrainingSet(found, model, scratch), places, segment.Settings(crop_voxels=400))[0]
    model.network.double()
    return model, Batch(*(part.double() if part.is_floating_point() else part for part in batch))


def outcome(network):
    return {**{name: p.grad for name, p in network.named_parameters()}, **dict(network.named_buffers())}


def record_gradients(scans):
    process = Process.current("cpu")
    with process.connected():
        for size in BATCH_SIZES:
            model, batch = model_and_batch(scans, process.share(range(size)))
            trainer = Trainer(model, segment.Settings(), process)
            loss = trainer.backward(batch, staked=True)["loss"]
            torch.save((len(batch[0]), loss, outcome(trainer.network)), f"{size}-{process.rank}.pt")


def test_gradients_equal_those_of_one_process_on_the_joined_batch(torchrun, scans):
    torchrun(__file__, scans)
    for size in BATCH_SIZES:
        model, batch = model_and_batch(scans, range(size))
        coordinates, features, voxel_of_point, points, votes, weights, stakes = batch
        network = model.network
        scores = network(coordinates, features, voxel_of_point, points)
        entropy = torch.nn.functional.cross_entropy(scores, votes.argmax(1), reduction="none")
        pairs = [(p, t) for p, t in zip(scores.softmax(1).T, votes.T, strict=True) if t.any()]
        ious = [((p * t).sum() + 1) / ((p + t - p * t).sum() + 1) for p, t in pairs]
        ground = scores.softmax(1)[:, 0]
        staked = torch.nn.functional.binary_cross_entropy(ground, votes[:, 0], stakes, reduction="sum")
        loss = ((entropy * weights).sum() + staked) / weights.sum() + 1 - sum(ious) / len(ious)
        loss.backward()
        rows, losses, outcomes = zip(*(torch.load(f"{size}-{rank}.pt") for rank in range(2)), strict=True)
        assert rows[0] > rows[1] and sum(rows) == len(features) and (rows[1] == 0) == (size == 1)
        assert losses == pytest.approx([loss.item()] * 2, rel=1e-12)
        for found in outcomes:
            torch.testing.assert_close(found, outcome(network), rtol=1e-8, atol=1e-11)


def test_torchrun_trains_and_validates_as_one_process_does(torchrun, run, scans, brief):
    files = [scans / "a.laz", scans / "b.laz"]
    common = ["train", files[0], *brief, "--steps=3", "--batch-size=3", "--device=cpu", "--val", *files]
    printed = torchrun("-m", "hypervox.cli", *common, "--out=two.pt", "--metrics=two.log", "--workers=1").stdout
    run(*common, "--out=one.pt", "--metrics=one.log")
    one, two = ([json.loads(line) for line in Path(f"{n}.log").read_text().splitlines()] for n in ("one", "two"))
    assert [record["voxels"] for record in two] == [record["voxels"] for record in one]
    assert [record["loss"] for record in two] == pytest.approx([record["loss"] for record in one], rel=1e-2)
    table = run("evaluate", "two.pt", *files, "--no-plot", "--device=cpu").out
    assert printed.endswith(table) and printed.count("mean IoU") == 1


def test_two_processes_resume_the_run_of_one(torchrun, run, scans, brief, monkeypatch):
    def interrupted(self, step, batch, original=Trainer.step):
        if step == 2:
            raise KeyboardInterrupt
        return original(self, step, batch)

    common = ["train", str(scans / "a.laz"), *brief, "--steps=4", "--checkpoint-every=2", "--device=cpu"]
    run(*common, "--out=whole.pt", "--metrics=whole.log")
    monkeypatch.setattr(Trainer, "step", interrupted)
    assert main([*common, "--metrics=log"]) == 130
    assert "resuming after step 2" in torchrun("-m", "hypervox.cli", *common, "--metrics=log", "--resume").stdout
    whole, resumed = ([json.loads(x)["loss"] for x in Path(n).read_text().splitlines()] for n in ("whole.log", "log"))
    assert resumed == pytest.approx(whole, rel=1e-3)


def test_predict_shares_files_among_ranks(run, model, scans, monkeypatch):
    files = [scans / "a.laz", scans / "b.laz"]
    run("predict", model, *files, "--out=whole", "--device=cpu")
    for rank, file in enumerate(files):
        for name, value in (("RANK", rank), ("LOCAL_RANK", rank), ("WORLD_SIZE", 2)):
            monkeypatch.setenv(name, str(value))
        run("predict", model, *files, f"--out=rank{rank}", "--device=cpu")
        (written,) = Path(f"rank{rank}").iterdir()
        found, expected = (io.read_points(path).fields["classification"] for path in (written, f"whole/{file.name}"))
        assert np.array_equal(found, expected)


def test_a_damaged_tile_stops_no_other_process(torchrun, model, scans):
    Path("damaged.laz").write_bytes(b"LASF")
    files = ["damaged.laz", scans / "a.laz"]
    result = torchrun("-m", "hypervox.cli", "predict", model, *files, "--out=done", "--device=cpu", status=1)
    assert "1 of 2 scans could not be labelled" in result.stderr and Path("done/a.laz").exists()


if __name__ == "__main__":
    record_gradients(Path(sys.argv[1]))
