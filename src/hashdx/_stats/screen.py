"""Which hashtags were really in the pool.

An unused hashtag may have any amount of background, so depth and peaks say little. What it lacks
is cells of its own. Each test below finds those in a different kind of pool, and one is enough.
"""

import numpy as np

from .._types import Floats, Mask
from .background import Lane

_CELLS_PER_STRAY = 10_000


def find_used(lane: Lane, listed: Mask) -> Mask:
    """Tell used hashtags from unused ones.

    A hashtag that the user `listed` is in the pool by their word, so any sign of a cell keeps it.
    """
    # Strays grow with the size of the pool, so the evidence must too.
    used = _clear_cells(lane, fold=4, margin=2) > lane.n_cells // _CELLS_PER_STRAY
    if not used.all():
        exclusion = np.max([_exclusion(lane, fold) for fold in (1.4, 2, 3, 5)], axis=0)
        used |= (exclusion > 4) | _leads_like_the_rest(lane)
        used |= listed & ((exclusion > 3) | (_clear_cells(lane, fold=3, margin=1.5) > 0))
    return used | _carried_by_most(lane, used)


def _clear_cells(lane: Lane, *, fold: float, margin: float) -> Floats:
    """Count the cells that a hashtag leads beyond doubt. This finds rare samples."""
    top = lane.leaders
    clear = lane.own_histogram(top.first, (top.highest > np.log(fold)) & (top.margin > np.log(margin)))
    # Misread barcodes put a few counts of any hashtag into a cell, but never a real part of a stain.
    typical_stain = np.nan_to_num(lane.quantile(lane.led.sum(axis=0, keepdims=True), 0.5)[0])
    return clear[:, lane.values > typical_stain / 20].sum(axis=1)


def _exclusion(lane: Lane, fold: float) -> Floats:
    """Give the z-score of a hashtag being high over twice as readily where no other is. This finds dim hashtags."""
    top, limit = lane.leaders, np.log(fold)
    alone = np.bincount(top.first[(top.highest > limit) & (top.runner_up <= limit)], minlength=lane.n_hashtags)
    shared = (lane.histogram * (lane.fold > limit)).sum(axis=1) - alone
    none_high = np.count_nonzero(top.highest <= limit)
    table = np.broadcast_arrays(alone, none_high, shared, lane.n_cells - none_high - alone - shared)
    a, b, c, d = np.array(table) + 0.5
    return np.log(a * d / (b * c) / 2) / np.sqrt(1 / a + 1 / b + 1 / c + 1 / d)


def _leads_like_the_rest(lane: Lane) -> Mask:
    """Find hashtags with a fair part of the best-stained cells. This works where no cell is convincing."""
    top = lane.leaders
    best = top.highest >= max(float(np.quantile(top.highest, 0.6)), np.log(1.4))
    cells = np.bincount(top.first[best], minlength=lane.n_hashtags)
    return (cells >= max(cells.max() / 8, 2)) & (cells.sum() > lane.n_cells / 4)


def _carried_by_most(lane: Lane, used: Mask) -> Mask:
    """Find a hashtag that nearly every cell carries, which has no background to stand out from."""
    dimmest = np.nan_to_num(lane.quantile(lane.led, 0.5)[used]).min() if used.any() else 0
    return lane.holds_most & (lane.background <= lane.median / 3) & (lane.median >= dimmest / 4)
