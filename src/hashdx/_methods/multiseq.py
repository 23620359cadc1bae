"""deMULTIplex with the automatic quantile (McGinnis et al. 2019)."""

from dataclasses import replace

import numpy as np

from .._names import Outcome
from .._stats.background import Lane
from .._stats.density import Binned
from .._stats.normalize import clr, clr_scale
from .._types import Floats, Mask
from .cutoffs import call_by_cutoffs, settle_outliers
from .result import Calls

_QUANTILES = np.linspace(0.1, 0.9, 17)


def multiseq(lane: Lane, *, thresholds: Floats, quantile: float | None, max_rounds: int) -> Calls:
    """Cut at one quantile between each hashtag's modes, set the negatives aside, and repeat without them."""
    table, scale = clr(lane), clr_scale(lane)
    remaining = np.ones(lane.n_cells, np.bool_)
    for _ in range(max_rounds if quantile is None else 1):
        histogram = lane.histogram_of(remaining)
        low, high = np.array([_modes(*row) for row in zip(table, histogram, strict=True)]).T
        best = _best_quantile(lane, table, low, high, remaining) if quantile is None else quantile
        cutoffs = settle_outliers(lane, scale * np.expm1(low + best * (high - low)), thresholds)
        calls = call_by_cutoffs(lane, cutoffs)
        negative = remaining & (calls.outcome == Outcome.UNSTAINED)
        remaining &= ~negative
        if not negative.any() or not remaining.any():
            break
    return replace(calls, outcome=np.where(remaining, calls.outcome, Outcome.UNSTAINED), fit={"quantile": best})


def _modes(values: Floats, cells: Floats) -> tuple[float, float]:
    """Find the rightmost maximum of the density, and the tallest one in the left half."""
    values, cells = values[cells > 0], cells[cells > 0]
    sample = Binned.of_values(values, cells)
    density = sample.density(1.144 * sample.sd * sample.n**-0.2)
    points = np.linspace(*values[np.searchsorted(cells.cumsum(), [0.001 * sample.n, 0.999 * sample.n])], 100)
    height = np.interp(points, density.grid, density.height)
    padded = np.concatenate([[-1], height, [-1]])
    maxima = np.flatnonzero((height >= padded[:-2]) & (height > padded[2:]) & (height > 1e-9 * height.max()))
    if len(maxima) < 2:
        return np.nan, np.nan
    left = maxima[maxima <= (maxima[0] + maxima[-1]) / 2]
    return points[left[height[left].argmax()]], points[maxima[-1]]


def _best_quantile(lane: Lane, table: Floats, low: Floats, high: Floats, remaining: Mask) -> float:
    """Choose the quantile that gives most singlets: the cells whose top two lie on either side of it."""
    top = lane.top_two(np.nan_to_num((table - low[:, None]) / (high - low)[:, None], nan=-1.0))
    step = _QUANTILES[1] - _QUANTILES[0]

    def cells_under(values: Floats) -> Floats:
        passed = np.clip((values[remaining] - _QUANTILES[0]) / step + 1, 0, len(_QUANTILES)).astype(np.intp)
        return np.bincount(passed, minlength=len(_QUANTILES) + 1).cumsum()[:-1]

    return float(_QUANTILES[np.argmax(cells_under(top.runner_up) - cells_under(top.highest))])
