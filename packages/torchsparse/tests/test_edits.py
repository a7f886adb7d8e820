"""Whatever a program does to coordinates and maps, a layer answers for the coordinates that it is given."""

import gc
import weakref

import pytest
import torch

import torchsparse.nn as spnn
from hypervox import kernels
from packages.torchsparse.tests.programs import NEW, SPACE, UNet, columns, maps, rebuilt, scan
from torchsparse import SparseTensor


def assert_same(found, expected):
    torch.testing.assert_close((found.C, found.F, found.s), (expected.C, expected.F, expected.s))


def anew(x):
    return SparseTensor(x.F.clone(), x.C.clone(), x.s)


def halves():
    return spnn.Conv3d(3, 3, 2, 2), spnn.Conv3d(3, 3, 2, 2, transposed=True)


EDITS = {
    "assigned": lambda x: setattr(x, "C", x.C.flip(0)),
    "in place": lambda x: x.C[:, SPACE].mul_(2),
    "through data": lambda x: x.C.data[:, SPACE].mul_(2),
    "through numpy": lambda x: x.C.numpy()[:, SPACE].__imul__(2),
    "stride": lambda x: setattr(x, "stride", [4, 4, 4]),
    "pruned": lambda x: vars(x).update(feats=x.F[::2], coords=x.C[::2]),
}


@pytest.mark.parametrize("handed_over", [False, True])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("edit", EDITS)
def test_edits_are_followed(edit, stride, handed_over):
    model, x = UNet(), spnn.Conv3d(3, 3, 2, stride)(SparseTensor(*scan(150)))
    model(x)
    EDITS[edit](x)
    assert_same(model(rebuilt(x, x.F, x.C) if handed_over else x), model(anew(x)))


def test_maps_are_searched_once_and_handed_over(monkeypatch):
    calls, search = [], kernels.kernel_map
    monkeypatch.setattr(kernels, "kernel_map", lambda *arguments: calls.append(1) or search(*arguments))
    conv = spnn.Conv3d(3, 3, 3)
    x = conv(conv(SparseTensor(*scan())))
    conv(rebuilt(x, x.F, x.C.clone()))
    assert len(calls) == 1


def test_each_of_two_scans_with_shared_maps_returns_to_its_own_rows():
    (down, up), a = halves(), SparseTensor(*scan())
    b = rebuilt(a, *scan(80, seed=1))
    for x, coarse in [(a, down(a)), (b, down(b))]:
        assert_same(up(coarse), up(down(anew(x))))
        assert torch.equal(up(coarse).C, x.C)


def test_the_way_back_survives_pruning_shuffling_and_edits_of_the_input():
    (down, up), x = halves(), SparseTensor(*scan())
    coarse = down(x)
    kept = torch.randperm(len(coarse.F))[:10]
    expected = up(rebuilt(coarse, torch.zeros_like(coarse.F).index_copy(0, kept, coarse.F[kept]), coarse.C))
    expected.C = expected.C.clone()
    x.C += 1
    assert_same(up(rebuilt(coarse, coarse.F[kept], coarse.C[kept])), expected)


@pytest.mark.parametrize("linked", [False, True])
def test_a_programs_own_entry_in_cmaps_is_the_target(linked):
    (down, up), x = halves(), SparseTensor(*scan())
    coarse = down(x)
    whole, coarse = up(coarse), coarse if linked else anew(coarse)
    maps(coarse).cmaps[1, 1, 1] = (x.C[::3], None) if NEW else x.C[::3]
    assert_same(up(coarse), SparseTensor(whole.F[::3], x.C[::3]))


def test_a_subclass_keeps_its_own_fields_on_the_shared_state():
    class Cloud(SparseTensor):
        pass

    x = Cloud(*scan())
    out = UNet()(x)
    assert maps(out).cmaps is maps(x).cmaps and maps(out).kmaps is maps(x).kmaps
    assert set(maps(x).cmaps) == {(1, 1, 1), (2, 2, 2)} and (not NEW or out._caches is x._caches)


def test_repeated_cells_are_read_at_their_first_row():
    model, (feats, cells) = UNet().eval(), scan()
    once, x = (
        model(SparseTensor(feats, cells)),
        SparseTensor(torch.cat([feats, -feats[:9]]), cells[[*range(60), *range(9)]]),
    )
    assert_same(model(x), SparseTensor(torch.cat([once.F, once.F[:9]]), x.C))


@pytest.mark.parametrize("change", [torch.Tensor.long, lambda cells: cells + 0.75])
def test_coordinates_of_other_types_are_floored_and_kept(change):
    model, (feats, cells) = UNet(), scan()
    assert_same(
        model(SparseTensor(feats, change(cells))), SparseTensor(model(SparseTensor(feats, cells)).F, change(cells))
    )


def test_no_rows():
    x = SparseTensor(torch.zeros(0, 3, requires_grad=True), torch.zeros(0, 4, dtype=torch.int32))
    out = spnn.GroupNorm(1, 2)(spnn.Conv3d(2, 2, 3, 2)(UNet()(x)))
    out.F.sum().backward()
    assert out.F.shape == spnn.GlobalAvgPool()(out).shape == (0, 2) and x.F.grad.shape == (0, 3)


def test_sets_go_with_their_tensors_without_the_collector():
    gc.disable()
    try:
        out = UNet()(SparseTensor(*scan()))
        cells = weakref.ref(out.known_rows.placement.cells)
        del out
        assert cells() is None
    finally:
        gc.enable()


def test_compiled_code_refuses_an_edit_that_it_cannot_follow():
    conv = spnn.Conv3d(3, 3, (3, 1, 1))

    @torch.compile(fullgraph=True, backend="aot_eager")
    def edited(feats, cells):
        x = conv(SparseTensor(feats, cells.clone()))
        x.C.mul_(2)
        return conv(x).F

    with pytest.raises(RuntimeError, match="edited in place"):
        edited(*scan())


def test_compiled_code_reads_repeated_cells_as_eager_code_does():
    model, (feats, cells) = UNet().eval(), scan()
    feats, cells = torch.cat([-feats[:9], feats]), torch.cat([cells[:9], cells])
    graph = torch.compile(lambda feats, cells: model(SparseTensor(feats, cells)).F, fullgraph=True, backend="eager")
    torch.testing.assert_close(graph(feats, cells), model(SparseTensor(feats, cells)).F)


ONE = torch.ones(1, 3), columns([[0, 2, 2, 2]])
REFUSED = {
    "four columns": lambda: spnn.Conv3d(3, 3)(SparseTensor(ONE[0], ONE[1][:, :3])),
    "rows of features": lambda: spnn.Conv3d(3, 3)(SparseTensor(torch.ones(2, 3), ONE[1])),
    "1 rows of features": lambda: spnn.Conv3d(3, 3)(SparseTensor(ONE[0], ONE[1].repeat(2, 1))),
    "channels": lambda: spnn.Conv3d(4, 3)(SparseTensor(*ONE)),
    "NaN": lambda: spnn.Conv3d(3, 3)(SparseTensor(ONE[0], ONE[1] * torch.nan)),
    "must be positive": lambda: spnn.Conv3d(3, 3, 0),
    "cannot be upsampled": lambda: halves()[1](SparseTensor(*ONE)),
    "comes from none": lambda: halves()[1](SparseTensor(*ONE, 2)),
    "needs a spatial_range": lambda: SparseTensor(*ONE).dense(),
    "outside the spatial_range": lambda: SparseTensor(*ONE, 1, (1, 2, 3, 3)).dense(),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_cause(cause):
    with pytest.raises(ValueError, match=cause):
        REFUSED[cause]()
