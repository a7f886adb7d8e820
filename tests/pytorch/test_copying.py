"""Tensors, fields and models across copies, processes, pinning and checkpointing, and over long loops."""

import copy
import gc
import multiprocessing
import pickle

import pytest
import torch
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import MinkowskiEngine as ME
from hypervox.nn import models


class NarrowUNet(models.MinkUNet14):
    PLANES, INIT_DIM = (4,) * 8, 4


def field(seed, rows=200, **options):
    generator = torch.Generator().manual_seed(seed)
    points = torch.rand(rows, 3, generator=generator) * torch.tensor([0, 60, 60])
    return ME.TensorField(torch.randn(rows, 3, generator=generator), points, **options)


def network():
    torch.manual_seed(0)
    return NarrowUNet(3, 2, D=2)


class Related(torch.utils.data.Dataset):
    """A field, its voxels, and a strided tensor whose set is not the manager's first of its stride."""

    def __len__(self):
        return 2

    def __getitem__(self, index):
        pool, first = ME.MinkowskiSumPooling(2, 2, dimension=2), field(9).sparse()
        pool(first)
        points = field(index, coordinate_manager=first.coordinate_manager)
        return points, points.sparse(), pool(points.sparse())


def use(model, points, voxels, pooled):
    """What works only if the three still share their manager, their sets and their history."""
    again = ME.cat(ME.MinkowskiSumPooling(2, 2, dimension=2)(voxels), pooled)
    back = ME.cat(ME.MinkowskiPoolingTranspose(2, 2, dimension=2)(again), model(voxels))
    assert back.coordinate_map_key == voxels.coordinate_map_key == points.sparse().coordinate_map_key
    return back.slice(points).F.detach()


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))], ids=["copy", "pickle"]
)
def test_copies_stay_related(duplicate):
    originals = network().eval(), *Related()[0]
    expected = use(*originals)
    assert torch.equal(use(*duplicate(originals)), expected)


@pytest.mark.parametrize(
    "start", [method for method in ("fork", "spawn") if method in multiprocessing.get_all_start_methods()]
)
def test_tensors_cross_loader_workers(start, monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath)  # A spawned worker imports this module by name.
    model, data = network().eval(), Related()
    expected = [use(model, *data[index]) for index in range(2)]
    loader = DataLoader(data, batch_size=None, num_workers=1, multiprocessing_context=start)
    torch.testing.assert_close([use(model, *item) for item in loader], expected, rtol=0, atol=0)


def test_model_and_tensors_reach_a_spawned_process(monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath)
    arguments = network().eval(), *Related()[1]
    with torch.multiprocessing.get_context("spawn").Pool(1) as pool:
        assert torch.equal(pool.apply(use, arguments), use(*arguments))


def test_pinning_reaches_features_and_coordinates(monkeypatch):
    pinned = set()

    def pin(tensor):
        copied = tensor.clone()
        pinned.add(copied.data_ptr())
        return copied

    monkeypatch.setattr(torch.Tensor, "pin_memory", pin)  # The real one needs an accelerator.
    originals, model = Related()[0], network().eval()
    points, voxels, pooled = torch.utils.data._utils.pin_memory.pin_memory(originals)
    cells = pooled.cells.coordinates
    assert {t.data_ptr() for t in (points.F, voxels.F, pooled.F, cells, points.points.positions)} <= pinned
    assert torch.equal(use(model, points, voxels, pooled), use(model, *originals))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_loader_pins_memory():
    points, voxels, _ = next(iter(DataLoader(Related(), batch_size=None, pin_memory=True)))
    assert points.F.is_pinned() and voxels.F.is_pinned()
    assert torch.equal(voxels.to("cuda", non_blocking=True).C.cpu(), voxels.C)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_gives_the_same_gradients(reentrant):
    found = []
    for checkpointed in (False, True):
        model, x = network(), field(0).sparse().requires_grad_()
        if not checkpointed:
            out = model(x).F
        elif reentrant:  # This kind sees only torch tensors.
            out = checkpoint(lambda f, model=model, x=x: model(x.with_features(f)).F, x.F, use_reentrant=True)
        else:
            out = checkpoint(model, x, use_reentrant=False).F
        out.square().sum().backward()
        found.append([x.F.grad, *(parameter.grad for parameter in model.parameters())])
    torch.testing.assert_close(*found, rtol=0, atol=0)


def living_tensors():
    return sum(type(item) is torch.Tensor for item in gc.get_objects())


def test_a_long_loop_on_a_shared_manager_keeps_nothing():
    """Counts objects with the collector off, so reference counts alone must free each step."""
    down, up = (
        ME.MinkowskiConvolution(3, 3, 2, 2, dimension=2),
        ME.MinkowskiConvolutionTranspose(3, 3, 2, 2, dimension=2),
    )
    fixed = total = field(0, 30).sparse()
    counts = []
    gc.collect()
    gc.disable()
    try:
        for step in range(2001):
            x = field(step % 5, 30, coordinate_manager=fixed.coordinate_manager).sparse()
            y = up(down(x + fixed)) * fixed
            y.F.sum().backward()
            total = total + x - fixed
            if step % 1000 == 0 and step:
                counts.append(living_tensors())
    finally:
        gc.enable()
    assert counts[0] == counts[1]
