"""The C++ borrows its callers' memory, and leaves it as it was."""

import pytest
import torch

from hypervox import kernels


def test_storages_stay_resizable():
    cells, table = torch.tensor([[0, 0], [0, 1]], dtype=torch.int32), torch.tensor([[0], [1]], dtype=torch.int32)
    shapes = (2, 2), (1, 2, 2), (2,), (2, 2), (2,), (2,), (2, 1)
    floats = x, weight, bias, residual, gain, shift, factors = [torch.rand(s, requires_grad=True) for s in shapes]
    running, gradient = (torch.zeros(2), torch.ones(2)), torch.ones(2, 2)
    found = kernels.cell_set(cells)
    kernels.unique(cells), kernels.stride(cells, (2,)), kernels.generate(cells, (1,), (1,), (1,))
    same = kernels.kernel_map(found, found, (0,), (1,), True)
    for out in (
        kernels.convolution(x, weight, same, same, bias=bias, residual=residual),
        kernels.relu(kernels.batch_norm(x, *running, gain, shift, True)),
        kernels.batch_norm(x, *running, gain, shift),
        kernels.gather_reduce(x, table, weights=factors),
        kernels.gather_reduce(x, table, reduce="max"),
    ):
        out.backward(gradient)
    with torch.no_grad():
        kernels.batch_norm(x, *running, gain, shift)
    assert all(tensor.untyped_storage().resizable() for tensor in (cells, table, *floats, *running, gradient))


@pytest.mark.parametrize("size", [0, 20])
def test_a_shrunk_storage_is_refused(size):
    weight = torch.ones(1, 2, 3)
    weight.untyped_storage().resize_(size)
    with pytest.raises(ValueError, match="freed or shrunk"):
        kernels.convolution(torch.ones(4, 2), weight)


def test_offset_strided_and_negated_views_are_read_rightly():
    x, weight = torch.randn(9, 4)[3:], torch.randn(2, 5, 4)[1:, 2:].transpose(1, 2)
    torch.testing.assert_close(kernels.convolution(x._neg_view(), weight._neg_view()), x @ weight[0])
