"""Gather and reduce, one present entry at a time. The docstrings are the contract of every back end.

Common to all four functions:

- `index` and `starts` are int32. Without `starts`, `index` is `(M, K)` and output `i` owns the flat positions
  ``i * K:(i + 1) * K``. With `(M + 1,)` ascending `starts`, `index` is flat and output `i` owns
  ``starts[i]:starts[i + 1]``; positions outside all of those are ignored. A segment may hold millions of entries.
- A negative value in `index` is absent. A value past the last row is the caller's fault: a back end raises if it can
  tell without waiting for the device, and otherwise treats it as absent.
- Any tensor may be strided or empty. Results are new contiguous tensors, whose bits do not depend on scheduling.
- Fast back ends are handed floating-point features only. The *wide* type, in which they accumulate, is float64 for
  float64 features and float32 for all others.
"""

import torch
from torch import Tensor

from .._values import RowLists


def _present(index: Tensor, starts: Tensor | None, rows: int) -> tuple[Tensor, Tensor, Tensor, int]:
    """The flat position, input row and output row of each present entry, and the number of outputs."""
    flat = index.flatten()
    positions = (flat >= 0).nonzero()[:, 0]
    if starts is None:
        outputs = len(index)
        targets = positions // max(index.shape[1], 1)
    else:
        if not len(starts) or starts[0] < 0 or starts[-1] > len(flat) or (starts.diff() < 0).any():
            raise ValueError("starts must ascend within the index")
        positions = positions[(positions >= starts[0]) & (positions < starts[-1])]
        outputs = len(starts) - 1
        targets = torch.searchsorted(starts.long().contiguous(), positions, right=True) - 1
    sources = flat[positions].long()
    if (sources >= rows).any():
        raise ValueError("the index names a row that does not exist")
    return positions, sources, targets, outputs


def _wide(features: Tensor) -> Tensor:
    return features.to(torch.promote_types(features.dtype, torch.float32)) if features.is_floating_point() else features


def add_rows(out: Tensor, targets: Tensor, terms: Tensor) -> Tensor:
    # Each is the form that adds in a fixed order on its device.
    return out.index_put_((targets,), terms, accumulate=True) if out.is_cuda else out.index_add_(0, targets, terms)


def gather_sum(features: Tensor, lists: RowLists, weights: Tensor | None, chosen: Tensor | None, mean: bool) -> Tensor:
    """Return `(M, C)` in the features' type: each output's sum of ``features[index[j]]`` over its present positions.

    Position `j` has the number ``e = entries[j]`` (int32), or `j` if `entries` is None. At most one of these is given:

    - flat `weights` of the wide type: the term is multiplied by ``weights[e]``;
    - `(K, C)` `weights` of the wide type: the term is multiplied by ``weights[e % K]``;
    - int32 `chosen`, shaped like `features`: channel `c` counts only if ``chosen[index[j], c] == e``.

    `mean` divides by the number of present positions, or by 1 if there is none.
    """
    index, starts, entries = lists
    positions, sources, targets, outputs = _present(index, starts, len(features))
    numbers = positions if entries is None else entries[positions].long()
    terms = _wide(features[sources])
    if weights is not None:
        terms *= weights[numbers, None] if weights.dim() == 1 else weights[numbers % max(len(weights), 1)]
    if chosen is not None:
        terms.masked_fill_(chosen[sources] != numbers[:, None], 0)
    out = add_rows(terms.new_zeros(outputs, terms.shape[1]), targets, terms)
    if mean:
        out /= torch.bincount(targets, minlength=outputs).clamp(min=1)[:, None]
    return out.to(features.dtype)


def gather_max(features: Tensor, index: Tensor, starts: Tensor | None, track: bool) -> tuple[Tensor, Tensor]:
    """Return the `(M, C)` maxima, and the int32 flat position of each: `(M, C)` if `track`, else of shape `(0, C)`.

    NaN is above everything, and the first of equal values wins. An output with no entry is 0, at position -1.
    """
    positions, sources, targets, outputs = _present(index, starts, len(features))
    terms = features[sources]
    owners = targets[:, None].expand_as(terms)
    out = terms.new_zeros(outputs, terms.shape[1]).scatter_reduce_(0, owners, terms, "amax", include_self=False)
    if not track:
        return out, index.new_empty(0, terms.shape[1])
    candidates = torch.where((terms == out[targets]) | terms.isnan(), positions[:, None].int(), index.numel())
    return out, index.new_full(out.shape, -1).scatter_reduce_(0, owners, candidates, "amin", include_self=False)


def gather_products(
    features: Tensor, gradient: Tensor, index: Tensor, starts: Tensor | None, per_channel: bool
) -> Tensor:
    """Return the gradient of the weights of `gather_sum`, in the wide type. `gradient` is typed as `features`.

    Take ``features[index[j]] * gradient[i]`` for each present position `j` of each output `i`. The result is its sum
    over the channels, flat with 0 at all other positions; or, `per_channel` (tables only), its `(K, C)` sums by column.
    """
    positions, sources, targets, _ = _present(index, starts, len(features))
    terms = _wide(features[sources]) * _wide(gradient[targets])
    if per_channel:
        return add_rows(terms.new_zeros(index.shape[1], terms.shape[1]), positions % max(index.shape[1], 1), terms)
    return terms.new_zeros(index.numel()).index_copy_(0, positions, terms.sum(1))


def reverse_links(index: Tensor, starts: Tensor | None, rows: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the int32 `index`, `starts` and `entries` that list, for each of `rows` inputs, the outputs that read it.

    This is a stable sort of the present positions by their value: `entries` has the positions, and `index` their
    outputs. `starts` is `(rows + 1,)`. The other two keep the length ``index.numel()``, so that no count reaches the
    host; past ``starts[-1]``, `index` is -1 and `entries` may be anything.
    """
    positions, sources, targets, _ = _present(index, starts, rows)
    sources, order = sources.sort(stable=True)
    padding = (0, index.numel() - len(order))
    readers, entries = (torch.nn.functional.pad(part[order].int(), padding, value=-1) for part in (targets, positions))
    return readers, torch.searchsorted(sources, torch.arange(rows + 1, device=index.device), out_int32=True), entries
