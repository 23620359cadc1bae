"""Normalisations, each as a table with a row per hashtag and a column per distinct count."""

from collections.abc import Callable

import numpy as np

from .._types import Floats
from .pool import Pool


def log1p(pool: Pool) -> Floats:
    """ln(1 + count)."""
    return np.broadcast_to(np.log1p(pool.values), pool.histogram.shape)


def clr_scale(pool: Pool) -> Floats:
    """Give the divisor of each hashtag in Seurat's CLR."""
    return np.exp(pool.mean(np.log1p(pool.values)))


def clr(pool: Pool) -> Floats:
    """Seurat's centred log ratio, for each hashtag across cells."""
    return np.log1p(pool.values / clr_scale(pool)[:, None])


def log2center(pool: Pool) -> Floats:
    """log2(count), with zeros kept at 0, less each hashtag's mean: the normalisation of deMULTIplex."""
    logs = np.log2(np.maximum(pool.values, 1))
    return logs - pool.mean(logs)[:, None]


def quantile(pool: Pool) -> Floats:
    """Give every hashtag the average distribution."""
    return _to_common_quantiles(pool, pool.histogram)


def bimodal_quantile(pool: Pool, cutoffs: Floats) -> Floats:
    """Quantile-normalise the counts above and below the cutoffs apart (Boggy et al. 2022, Fig. 3)."""
    positive = pool.values > cutoffs[:, None]
    signal, background = (_to_common_quantiles(pool, pool.histogram * side) for side in (positive, ~positive))
    return signal + background


def _to_common_quantiles(pool: Pool, histogram: Floats) -> Floats:
    """Map each row's counts to the rows' mean quantile function. Tied counts share their average rank."""
    shares = np.linspace(0, 1, max(pool.n_cells, 2))
    target, table = np.zeros(len(shares)), np.zeros(histogram.shape)
    rows = [(tag, np.flatnonzero(row)) for tag, row in enumerate(histogram) if row.any()]
    for tag, seen in rows:
        cells = histogram[tag, seen]
        last = cells.cumsum() - 1
        first = last - cells + 1
        ranks = np.column_stack([first, last]).ravel()
        target += np.interp(shares * last[-1], ranks, np.repeat(pool.values[seen], 2))
        table[tag, seen] = (first + last) / (2 * last[-1]) if last[-1] else 0.5
    for tag, seen in rows:
        table[tag, seen] = np.interp(table[tag, seen], shares, target) / len(rows)
    return table


NORMALIZATIONS: dict[str, Callable[[Pool], Floats]] = {
    "clr": clr,
    "log2center": log2center,
    "quantile": quantile,
    "log1p": log1p,
}
