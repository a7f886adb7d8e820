"""Crops, weights, the optimiser and fine-tuning."""

import copy
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch

from hypervox import io, segment
from hypervox.segment.data.spill import Scratch
from hypervox.segment.training.batches import Batches
from hypervox.segment.training.lessons import Roles, with_hall
from hypervox.segment.training.optimiser import orthogonalised
from hypervox.segment.training.patches import Patches, Sample
from hypervox.segment.training.stakes import staked_entropy, stakes_of
from hypervox.segment.training.training_set import TrainingSet


@pytest.fixture
def scratch():
    with Scratch(None, shared=True) as scratch:
        yield scratch


def same_weights(first, second):
    pairs = zip(first.network.state_dict().values(), second.network.state_dict().values(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


@pytest.mark.parametrize("budget", [1, 500, 10**6])
def test_a_crop_is_compact_labelled_and_within_its_budget(scratch, budget):
    random = np.random.default_rng(0)
    positions = random.uniform(0, (200, 200, 2), (20_000, 3))
    labels = np.where(positions[:, 0] < 20, 0, -1)
    patches = Patches(scratch, positions, positions.copy(), labels, labels, np.arange(0, 20_000, 10))
    for _ in range(5):
        found, features, kinds, context = patches.crop(budget, random)
        assert len(np.unique(np.concatenate([found, context]), axis=0)) == len(found) + len(context)
        assert len(context) > 1000 or budget == 10**6
        assert np.array_equal(features, found) and len(np.unique(found, axis=0)) == len(found) and (kinds == 0).any()
        if budget == 500:
            assert 450 < len(np.unique(np.floor(found), axis=0)) <= 500 and np.ptp(found, axis=0).max() < 80
        else:
            assert len(found) == len(positions) if budget > 1 else np.ptp(found, axis=0).max() < 8


def test_rare_classes_are_aimed_at_and_rare_codes_weighted(model, cloud, scratch):
    codes = cloud.fields["classification"]
    codes[:] = np.where(cloud.xyz[:, 0] > 24, 5, 2)
    codes[(cloud.xyz[:, :2] < 2).all(1)], codes[cloud.xyz[:, 0] > 31] = 6, 3
    data = TrainingSet([segment.Scan(cloud)], model, scratch)
    sizes = np.array([(codes == code).sum() for code in (2, 5, 3, 6)])
    ground, trees, grass, roofs = data.weights
    assert np.sqrt(sizes[0] / sizes[3]) > 10 and np.sqrt(sizes[1] / sizes[2]) > 2  # so both reach their caps
    assert (ground, roofs, grass / trees) == pytest.approx((1, 10, 2))
    assert np.average([trees, grass], weights=sizes[1:3]) == pytest.approx(np.sqrt(sizes[0] / sizes[1:3].sum()))
    batches = Batches(data, [0], segment.Settings(crop_voxels=100, augment=False))
    assert sizes[3] / sizes.sum() < 0.005 and np.mean([batches[step].votes[:, 2].any() for step in range(100)]) > 0.1
    # As a worker that was not forked gets them.
    copied = pickle.loads(pickle.dumps(batches))
    assert all(map(torch.equal, copied[3], batches[3]))
    copied.data.scans[0]._scratch.file.close()


def test_the_training_set_keeps_no_points_in_memory(model, cloud, scratch):
    TrainingSet([segment.Scan(cloud)], model, scratch)
    tracemalloc.start()
    try:
        data = TrainingSet([segment.Scan(cloud)] * 20, model, scratch)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert data.sizes.sum() == 20 * len(cloud) and held < 2 * data.sizes.sum()


def test_orthogonalised_steps_keep_their_directions():
    matrix = torch.randn(90, 12, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -1.5, 12)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-3, rtol=0)
    assert 0.6 < values.diag().min() <= values.diag().max() < 1.25 and not orthogonalised(0 * matrix).any()


def test_withheld_points_and_noise_do_not_train(cloud, brief):
    spoilt, rows = copy.deepcopy(cloud), np.arange(len(cloud))
    spoilt.fields["classification"][rows % 5 == 1] = 7
    spoilt.fields["withheld"] = rows % 5 == 0
    options = {"classes": {"ground": 2}, "rest": "above", **brief}
    assert same_weights(segment.train(spoilt, 0.5, **options), segment.train(cloud[rows % 5 > 1], 0.5, **options))


@pytest.mark.parametrize("options", [{}, {"classes": {"ground": 2}, "rest": "above"}], ids=["each code", "rest"])
def test_never_classified_points_are_seen_but_not_learnt(cloud, brief, options):
    codes = cloud.fields["classification"]
    is_raw = cloud.xyz[:, 0] > 20
    raw = cloud.with_fields(classification=np.where(is_raw, 0, codes))
    unlabelled = cloud.with_fields(classification=np.where(is_raw, np.nan, codes))
    assert same_weights(*(segment.train(scan, 0.5, **options, **brief) for scan in (raw, unlabelled)))
    with pytest.raises(ValueError, match="no training point has"):
        segment.train(raw[is_raw], 0.5, **options, **brief)


def test_the_code_0_is_a_class_if_it_is_listed_or_not_from_las(cloud, brief):
    codes = cloud.fields["classification"]
    cloud = cloud.with_fields(classification=np.where(codes == 6, 0, codes))
    assert segment.train(replace(cloud, header=None), 0.5, **brief).classes.names == ("0", "2", "5")
    relabelled = cloud.with_fields(label=cloud.fields["classification"])
    assert segment.train(relabelled, 0.5, label_field="label", **brief).classes.names == ("0", "2", "5")
    news = []
    segment.train(cloud, 0.5, classes={"roof": 0, "ground": 2}, report=news.append, **brief)
    assert f"roof {(codes == 6).sum():,}" in news[0]


@pytest.mark.parametrize(
    ("classes", "rest", "roles"),
    [
        ({"ground": 2, "vegetation": [5, 3], "building": 6}, None, (0, 3, 1)),
        ({"building": 6, "ground": 2, "other": 1, "noise": 7}, None, (1, 0, 3)),
        ({"ground": 2}, "above", (0, 1, 1)),
        ({"ground": [1, 2, 6], "trees": 5}, None, (1, None, 3)),
        ({"low": 3, "high": 5}, None, (None, None, -1)),
    ],
)
def test_made_up_roofs_and_noise_are_never_ground(classes, rest, roles):
    assert Roles.of(segment.Classes.of("classification", classes, rest)) == roles
    assert Roles.of(segment.Classes.of("label", classes, rest)) == Roles()


def test_a_hall_is_a_roof_above_a_plain():
    random, roles = np.random.default_rng(0), Roles(ground=0, roof=2, noise=1)
    positions = random.uniform(0, (40, 40, 0.1), (500, 3))
    sample = Sample(positions, positions[:, :1], np.zeros(500, int), positions[:0])
    halls = [with_hall(sample, roles, random) for _ in range(40)]
    for lifted, features, kinds, context in halls:
        assert np.array_equal(lifted[:, 2] > 4, kinds == 2) and np.array_equal(features, lifted[:, :1])
        roof = context[context[:, 2] > 4, :2]
        assert not len(roof) or (np.ptp(context[:, :2], axis=0) > np.ptp(roof, axis=0) + 30).all()
    assert max((context[:, 2] > 4).sum() for *_, context in halls) * 4**2 > 150**2
    assert 0.25 < np.mean([kinds == 2 for _, _, kinds, _ in halls]) < 0.75
    assert with_hall(sample._replace(positions=positions * (1, 1, 100)), roles, random) is None


def test_stakes_grow_with_the_harm_to_a_terrain():
    x, y = np.indices((20, 20)).reshape(2, -1)
    ground = np.column_stack([x, y, 1.5 * x])
    above = np.array([0.5, 6, -6, 12, 500])
    others = np.column_stack([np.full((5, 2), 10.0), 15 + above])
    is_ground = np.arange(405) >= 5
    heights = np.concatenate([above, [0, 3], np.zeros(398)])
    positions = np.concatenate([others, ground])
    grass, shed, echo, roof, bird, plain, brink = stakes_of(positions, is_ground, heights, np.arange(7))
    assert grass == plain == 0 and min(shed, echo, brink) > 0 and max(shed, echo, brink) < roof < bird < 20
    assert (stakes_of(others, np.zeros(5, bool), above, np.arange(5)) == bird).all()  # no ground in sight


def test_the_staked_entropy_is_that_of_ground_or_not():
    generator = torch.Generator().manual_seed(0)
    logs = torch.randn(4, 50, generator=generator, dtype=torch.float64).log_softmax(0)
    truth = torch.eye(4, dtype=torch.float64)[:, torch.randint(4, (50,), generator=generator)]
    stakes = torch.rand(50, generator=generator, dtype=torch.float64)
    expected = torch.nn.functional.binary_cross_entropy(logs[2].exp(), truth[2], stakes, reduction="sum")
    torch.testing.assert_close(staked_entropy(logs, truth, stakes, 2), expected)


def test_the_rest_is_a_class(cloud, brief):
    segment.train(cloud, 0.5, classes={"ground": 2}, rest="above", out="model.pt", **brief)
    scores = segment.Labeller("model.pt").evaluate(cloud)
    assert scores.classes.codes == ((2,), (1,)) and set(scores.unlisted) == {5, 6}
    assert scores.confusion[1].sum() == (cloud.fields["classification"] != 2).sum()


def test_returns_are_used_where_recorded_and_never_demanded(cloud, brief):
    later = (cloud.fields["classification"] == 5).astype(np.uint8)
    model = segment.train(cloud.with_fields(return_number=later * 0 + 1, number_of_returns=later + 1), 0.5, **brief)
    assert model.features.names == ["intensity", "returns", "height"]
    assert model.features.fields[1].mean == pytest.approx((0, later.mean()))
    with pytest.warns(UserWarning, match="'returns' is unrecorded"):
        segment.Labeller(model).label(cloud)


def test_statistics_gather_over_scans(cloud, brief):
    parts = [cloud[:1000].with_fields(nir=cloud.xyz[:1000]), cloud[1000:].with_fields(nir=cloud.xyz[1000:] * 3 + 1e3)]
    (field,) = segment.train(parts, 0.5, features="nir", **brief).features.fields
    values = np.concatenate([part.fields["nir"] for part in parts])
    np.testing.assert_allclose([field.mean, field.deviation], [values.mean(0), values.std(0)], rtol=1e-5)


def test_fine_tuning_starts_from_the_model_and_leaves_it(model, cloud):
    before, numbers = copy.deepcopy(model), torch.get_rng_state()
    classes = {"roof": 6, "water": 9, "vegetation": 50, "ground": 2}
    cloud.fields["classification"][cloud.fields["classification"] == 5] = 50
    cloud.fields["classification"][0] = 9
    tuned = segment.train(cloud, start=model, classes=classes, steps=1, learning_rate=1e-9)
    assert same_weights(model, before) and torch.equal(torch.get_rng_state(), numbers)
    assert (tuned.voxel_size, tuned.unit, tuned.classes.names) == (0.5, 1, tuple(classes))
    torch.testing.assert_close(tuned.network.head.last.weight[[3, 2, 0]], model.network.head.last.weight)
    assert np.trace(segment.Labeller(tuned).evaluate(cloud).confusion) > 0.85 * len(cloud)
    with pytest.raises(ValueError, match="keeps the model's `features`"):
        segment.train(cloud, start=model, features="none")


def test_a_saved_model_is_the_same_model(model, cloud):
    model.save("model.pt")
    loaded = segment.Model.load("model.pt")
    assert same_weights(loaded, model) and (loaded.description(), loaded.features) == (
        model.description(),
        model.features,
    )
    torch.save({**torch.load("model.pt"), "unit": -1.0}, "bad.pt")
    with pytest.raises(io.FileFormatError, match="the unit is -1"):
        segment.Model.load("bad.pt")
    with pytest.raises(ValueError, match="also an input"):
        segment.train(cloud, start="model.pt", out="model.pt")


@pytest.mark.parametrize(
    "options",
    [{"steps": 0}, {"voxel_size": None}, {"voxel_size": -1}, {"classes": {"a": "2", "b": 5}}, {"resume": True}],
)
def test_errors_name_arguments(cloud, options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}`"):
        segment.train(replace(cloud), **{"voxel_size": 0.5, **options})
