"""Attention over ranges of keys, as batches of small dense products. This is the contract of every back end.

- `query` is `(N, H, C)`, `key` `(M, H, C)` and `value` `(M, H, V)`, of one type and any strides.
- The query at *position* `i` is row ``query_order[i]``, and the key at position `j` is row ``key_order[j]``. Without an
  order, a position is its own row. An order that is no permutation is the caller's fault: a back end raises if it can
  tell without waiting for the device, and never reaches outside a tensor.
- Position `i` attends to the positions ``starts[i]:ends[i]``, cut to the keys that exist. With none it gets 0.
- What is not finite reaches only the queries that attend to it, and in the backward pass only their keys.
- With a `seed`, a weight is dropped if its `_random_bits` are below ``dropout * 2**24``.
- Sums are float64 for float64, and float32 otherwise. Their order does not depend on scheduling.
- The second result is each query's ``log2(sum(exp(scores)))``, `(H, N)` by position, in the type of the sums.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from .._values import Attention
from .gather import add_rows

_MOST_QUERIES = 128  # Of one piece.
_MOST_ELEMENTS = 2**22  # Of a batch's scores or keys, unless one piece has more.
_WORD = 2**32 - 1


class _Batch(NamedTuple):
    """Pieces of like size. A piece is a run of queries with one range, padded by repeating its last query and key."""

    queries: Tensor  # (pieces, Q) positions.
    keys: Tensor  # (pieces, K) positions.
    is_query: Tensor  # False for padding.
    is_key: Tensor


def _padded(first: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    lanes = torch.arange(int(counts.max()), device=first.device)
    return first[:, None] + lanes.minimum(counts[:, None] - 1), lanes < counts[:, None]


def _batches(call: Attention) -> Iterator[_Batch]:
    starts = call.starts.long().clamp(0, len(call.key))
    lengths = call.ends.long().clamp(0, len(call.key)) - starts
    positions = torch.arange(len(starts), device=starts.device)
    opens = (positions == 0) | (starts != starts.roll(1)) | (lengths != lengths.roll(1))
    into_run = positions - positions[opens][opens.cumsum(0) - 1]
    firsts = positions[into_run % _MOST_QUERIES == 0]
    counts = firsts.diff(append=firsts.new_full((1,), len(starts)))
    starts = starts[firsts]
    lengths = lengths[firsts]
    # Pieces are alike if their queries, and their keys, round up to the same powers of two.
    kinds = (64 * counts.float().log2().ceil() + lengths.clamp(min=1).float().log2().ceil()).long()
    for kind in kinds[lengths > 0].unique().tolist():
        query_bits, key_bits = divmod(kind, 64)
        elements = call.query.shape[1] * 2**key_bits * max(2**query_bits, call.key.shape[2])
        for pieces in ((kinds == kind) & (lengths > 0)).nonzero()[:, 0].split(max(_MOST_ELEMENTS // elements, 1)):
            queries, is_query = _padded(firsts[pieces], counts[pieces])
            keys, is_key = _padded(starts[pieces], lengths[pieces])
            yield _Batch(queries, keys, is_query, is_key)


def _rows(order: Tensor | None, positions: Tensor) -> Tensor:
    return positions if order is None else order[positions].long()


def _gathered(features: Tensor, rows: Tensor) -> Tensor:
    """`(pieces, H, rows, channels)`, in the type of the sums."""
    return features[rows].transpose(1, 2).to(torch.promote_types(features.dtype, torch.float32))


def _mixed(word: Tensor) -> Tensor:
    """The 32-bit finalizer of MurmurHash3."""
    word = word & _WORD
    word = (word ^ word >> 16) * 0x85EBCA6B & _WORD
    word = (word ^ word >> 13) * 0xC2B2AE35 & _WORD
    return word ^ word >> 16


def _random_bits(seed: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
    """24 bits for each weight, from the positions alone, so that the backward pass needs no stored mask."""
    return _mixed(_mixed(_mixed(seed + head) + query) ^ key * 0x9E3779B9) >> 8


def _kept(call: Attention, batch: _Batch, weights: Tensor) -> Tensor:
    """The `(pieces, H, Q, K)` weights after dropout."""
    if call.seed is None:
        return weights
    heads = torch.arange(weights.shape[1], device=weights.device)[:, None, None]
    bits = _random_bits(call.seed, heads, batch.queries[:, None, :, None], batch.keys[:, None, None])
    return weights * (bits >= int(call.dropout * 2**24)) / (1 - call.dropout)


def _scores(call: Attention, batch: _Batch, queries: Tensor, keys: Tensor) -> Tensor:
    return (queries * call.scale @ keys.mT).masked_fill_(~batch.is_key[:, None, None], -math.inf)


def _check_orders(call: Attention) -> None:
    for order in (call.query_order, call.key_order):
        if order is not None and (order.sort().values != torch.arange(len(order), device=order.device)).any():
            raise ValueError("an order must name each row once")


def attention(call: Attention) -> tuple[Tensor, Tensor]:
    _check_orders(call)
    rows, heads, _ = call.query.shape
    out = call.value.new_zeros(rows, heads, call.value.shape[2])
    log_sums = out.new_zeros(heads, rows, dtype=torch.promote_types(out.dtype, torch.float32))
    with torch.autocast("cuda" if out.is_cuda else "cpu", enabled=False):
        for batch in _batches(call):
            query_rows = _rows(call.query_order, batch.queries)
            key_rows = _rows(call.key_order, batch.keys)
            scores = _scores(call, batch, _gathered(call.query, query_rows), _gathered(call.key, key_rows))
            found = _kept(call, batch, scores.softmax(3)) @ _gathered(call.value, key_rows)
            out[query_rows[batch.is_query]] = found.transpose(1, 2)[batch.is_query].to(out.dtype)
            logs = scores.logsumexp(3) / math.log(2)
            log_sums[:, batch.queries[batch.is_query]] = logs.transpose(0, 1)[:, batch.is_query]
    return out, log_sums


def attention_gradients(
    call: Attention, out: Tensor, log_sums: Tensor, gradient: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of the queries, keys and values, from both results of `attention` and the gradient of the first."""
    of_query, of_key, of_value = (log_sums.new_zeros(part.shape) for part in (call.query, call.key, call.value))
    with torch.autocast("cuda" if out.is_cuda else "cpu", enabled=False):
        for batch in _batches(call):
            query_rows = _rows(call.query_order, batch.queries)
            key_rows = _rows(call.key_order, batch.keys)
            queries = _gathered(call.query, query_rows)
            keys = _gathered(call.key, key_rows)
            incoming = _gathered(gradient, query_rows) * batch.is_query[:, None, :, None]
            weights = _scores(call, batch, queries, keys).softmax(3)
            of_weights = _kept(call, batch, incoming @ _gathered(call.value, key_rows).mT)
            of_scores = weights * (of_weights - (weights * of_weights).sum(3, keepdim=True)) * call.scale
            for total, rows, terms in (
                (of_query, query_rows, of_scores @ keys),
                (of_key, key_rows, of_scores.mT @ queries),
                (of_value, key_rows, _kept(call, batch, weights).mT @ incoming),
            ):
                add_rows(total, rows.flatten(), terms.transpose(1, 2).flatten(0, 1))
    return of_query.to(out.dtype), of_key.to(out.dtype), of_value.to(out.dtype)
