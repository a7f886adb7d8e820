"""Reductions by group, against a loop over the groups."""

import pytest
import torch

from hypervox import kernels

LOOPS = {
    "sum": lambda rows: rows.sum(0),
    "mean": lambda rows: rows.mean(0),
    "min": lambda rows: rows.amin(0),
    "max": lambda rows: rows.amax(0),
    "std": lambda rows: rows.std(0, correction=0),
}


def draw(shape, device="cpu"):
    """Group 2 is empty, and -1 is none."""
    torch.manual_seed(0)
    groups = torch.tensor([-1, 0, 1, 3])[torch.randint(4, shape[:1])]
    return torch.randn(shape, dtype=torch.float64).to(device).requires_grad_(), groups.to(device)


def check_reduction(how, shape, device):
    values, groups = draw(shape, device)
    rows, own = values.cpu(), groups.cpu()
    parts = [LOOPS[how](rows[own == g]) if (own == g).any() else 0 * rows.sum(0) for g in range(5)]
    found = kernels.group_reduce(values, groups, how, 5).cpu()
    torch.testing.assert_close(found, torch.stack(parts))
    torch.testing.assert_close(
        *(torch.autograd.grad(y.sin().sum(), values)[0].cpu() for y in (found, torch.stack(parts)))
    )


def check_softmax(shape, device):
    values, groups = draw(shape, device)
    rows, own = values.cpu(), groups.cpu()
    expected = 0 * rows
    for g in range(4):
        expected[own == g] = rows[own == g].softmax(0)
    found = kernels.group_softmax(values + 1000, groups).cpu()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), values)[0].cpu() for y in (found, expected)))


@pytest.mark.parametrize("backend", ["cpp", "reference"])
@pytest.mark.parametrize("shape", [(0, 2), (40,), (40, 2, 3)])
def test_values_and_gradients(backend, shape):
    with kernels.use_backend(backend):
        check_softmax(shape, "cpu")
        for how in LOOPS:
            check_reduction(how, shape, "cpu")


def test_second_derivatives():
    values, groups = draw((12, 2))
    assert torch.autograd.gradgradcheck(lambda x: kernels.group_reduce(x, groups, "std"), values)
    assert torch.autograd.gradgradcheck(lambda x: kernels.group_softmax(x, groups), values)


def test_a_deviation_is_exact_far_from_zero_and_flat_where_there_is_none():
    values = torch.tensor([1e4 + 1, 1e4 + 3, 7, 5, 5, torch.nan], requires_grad=True)
    groups = torch.tensor([0, 0, 1, 2, 2, -1])
    found = kernels.group_reduce(values, groups, "std")
    assert found.tolist() == [1, 0, 0] and torch.autograd.grad(found.sum(), values)[0].tolist() == [
        -0.5,
        0.5,
        0,
        0,
        0,
        0,
    ]
    assert kernels.group_reduce(values, groups, "std", correction=1).tolist() == pytest.approx([2**0.5, 0, 0])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int64, torch.bfloat16])
def test_the_least_of_any_type(dtype):
    limits = (torch.finfo if dtype.is_floating_point else torch.iinfo)(dtype)
    values = torch.tensor([limits.max, limits.min, limits.max], dtype=dtype)
    found = kernels.group_reduce(values, torch.tensor([0, 0, 2], dtype=torch.uint8), "min")
    assert found.dtype == dtype and found.tolist() == [limits.min, 0, limits.max]


def test_a_program_takes_any_number_of_rows():
    class Pooled(torch.nn.Module):
        def forward(self, values, groups):
            weighted = values * kernels.group_softmax(values, groups, 4)
            return torch.stack([kernels.group_reduce(weighted, groups, how, 4) for how in LOOPS])

    rows, (values, groups) = {0: torch.export.Dim("rows", max=2**31 - 1)}, draw((30, 2))
    program = torch.export.export(
        Pooled(), (values[:9].detach(), groups[:9]), dynamic_shapes=(rows, rows), strict=False
    )
    torch.testing.assert_close(program.module()(values.detach(), groups), Pooled()(values, groups))


def test_bad_arguments_are_named():
    values = torch.ones(2)
    for arguments, message in (
        ((torch.tensor([0.0, 1.0]),), "integers"),
        ((torch.tensor([0]),), "do not fit"),
        ((torch.tensor([0, 1]), "median"), "one of sum"),
        ((torch.tensor([0, 2]), "sum", 2), "count must be from 3"),
        ((torch.tensor([0, 2**40]),), "2\\*\\*31"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            kernels.group_reduce(values, *arguments)


@pytest.mark.parametrize("rows", [3, 200, 5000])
def test_values_far_from_zero_keep_their_mean_and_deviation(rows):
    northings = torch.full((rows, 2), 6277551.5)
    northings[::2, 1] += 4
    groups = torch.zeros(rows, dtype=torch.long)
    mean, deviation = (kernels.group_reduce(northings, groups, how)[0] for how in ("mean", "std"))
    assert deviation[0] == 0
    torch.testing.assert_close(deviation, northings.double().std(0, correction=0).float(), rtol=1e-4, atol=0)
    assert torch.equal(mean, northings.double().mean(0).float())
