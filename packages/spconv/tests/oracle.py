"""Seeded inputs, and convolution by brute force."""

import itertools

import torch

import spconv.pytorch as sp
from tests import kit

SHAPE = [5, 6, 7]


def scan(rows=40, channels=3, repeats=0, seed=0, shape=SHAPE):
    """Float64 features and cells of two samples in random order, with `repeats` more rows on cells already used."""
    return kit.scan(rows, channels, shape, dtype=torch.float64, seed=seed, repeats=repeats)


def sparse(*arguments, **options):
    features, cells = scan(*arguments, **options)
    return sp.SparseConvTensor(features.requires_grad_(), cells, SHAPE, 2)


def submanifold(layer, features, indices):
    """Each row reads itself, and the first row of each neighbouring cell."""
    cells = [tuple(cell) for cell in indices.tolist()]
    taps = list(itertools.product(*(range(-(k // 2), k // 2 + 1) for k in layer.kernel_size)))
    rows = []
    for row, (sample, *cell) in enumerate(cells):
        total = layer.bias
        for tap, matrix in zip(taps, layer.weight.flatten(1, -2).unbind(1), strict=True):
            neighbour = (sample, *(a + b for a, b in zip(cell, tap, strict=True)))
            if neighbour in cells:
                total = total + matrix @ features[cells.index(neighbour) if any(tap) else row]
        rows.append(total)
    return torch.stack(rows)


def summed_grid(features, indices):
    return features.new_zeros(2, *SHAPE, features.shape[1]).index_put(indices.long().unbind(1), features, True)


def at(array, indices):
    return array.movedim(1, -1)[indices.long().unbind(1)]


def assert_same_function(found, expected, *leaves):
    torch.testing.assert_close(found, expected)
    probe = torch.arange(found.numel()).view(found.shape).sin().to(found)
    gradients = [torch.autograd.grad(out, leaves, probe, retain_graph=True) for out in (found, expected)]
    torch.testing.assert_close(*gradients)
