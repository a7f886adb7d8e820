"""The rows of a set, sample by sample."""

from torch import Tensor

from .. import topology

_MAX_BATCH = 2**20


def rows_by_sample(sites: topology.Sites) -> list[Tensor]:
    """The int64 rows of each batch index from 0 to the largest, ascending. They are the caller's own."""
    samples = topology.samples(sites)
    rows, starts = samples.children_in(sites)
    counts = dict(zip(samples.coordinates[:, 0].tolist(), starts.diff().tolist(), strict=True))
    if not counts:
        return []
    if not 0 <= min(counts) <= max(counts) < _MAX_BATCH:
        span = f"{min(counts)} to {max(counts)}"
        raise ValueError(f"a list of samples needs batch indices from 0 to {_MAX_BATCH - 1}, not {span}")
    return list(rows.long().split([counts.get(batch, 0) for batch in range(max(counts) + 1)]))
