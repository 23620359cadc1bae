"""DropletUtils' hashedDrops: fold changes after subtracting the ambient profile (Lun et al. 2019)."""

import numpy as np

from .._names import Outcome
from .._stats.background import Lane
from .._stats.jit import kernel
from .._stats.mixture import two_means
from .._types import Floats, Ints
from .result import Calls


def hashed_drops(
    lane: Lane,
    *,
    ambient: Floats | None,
    pseudo_count: float,
    constant_ambient: bool | None,
    doublet_nmads: float,
    doublet_min: float,
    confident_nmads: float,
    confident_min: float,
) -> Calls:
    """Call a doublet by its second hashtag, and a singlet by how far its first is ahead."""
    profile = _lower_modes(lane) if ambient is None else ambient
    hashtags, values = np.empty((2, lane.n_cells), np.int16), np.empty((3, lane.n_cells))
    # A perfectly clean background is no reason to lose the hashtag, as the original does.
    _subtract_ambient(
        lane.counts, np.maximum(profile, profile.max() / 1000 or 1.0), float(pseudo_count), hashtags, values
    )
    best, second, pseudo = values
    # With two hashtags the second one sets the cell's scale, and could never stand above it.
    constant = lane.n_hashtags == 2 if constant_ambient is None else constant_ambient
    lead, second_over_ambient = np.log2(best / second), np.log2(second / (np.median(pseudo) if constant else pseudo))

    doublet_limit = max(doublet_min, _outlier_limit(second_over_ambient, doublet_nmads))
    doublet = second_over_ambient > doublet_limit
    confident_limit = max(confident_min, _outlier_limit(lead[~doublet], -confident_nmads))
    outcome = np.select(
        [doublet, lead > confident_limit, best < 2 * pseudo],
        [Outcome.DOUBLET, Outcome.SINGLET, Outcome.UNSTAINED],
        default=Outcome.AMBIGUOUS,
    )
    return Calls(outcome, *hashtags, fit={"doublet_limit": doublet_limit, "confident_limit": confident_limit})


def _lower_modes(lane: Lane) -> Floats:
    """Split each hashtag's log counts in two, and take the mean count of the lower group."""
    logs = np.log1p(lane.values)
    starts = np.log1p([lane.quantile(lane.histogram, share) for share in (0.05, 0.95)]).T
    boundaries = [two_means(logs, cells, *start) for cells, start in zip(lane.histogram, starts, strict=True)]
    lower = lane.histogram * (logs <= np.array(boundaries)[:, None])
    # A hashtag that nearly every cell carries has signal in both groups.
    return np.minimum(lower @ lane.values / lower.sum(axis=1), 3 * lane.background + 3)


def _outlier_limit(values: Floats, n_mads: float) -> float:
    median = np.median(values)
    return float(median + n_mads * 1.4826 * np.median(np.abs(values - median)))


@kernel
def _subtract_ambient(counts: Ints, profile: Floats, pseudo_count: float, hashtags: Ints, values: Floats) -> None:
    n_tags, mean_ambient = len(profile), profile.mean()
    # The scale is a median where that is sure to be background, and else the highest ratio that is.
    lower, upper = ((n_tags - 1) // 2, n_tags // 2) if n_tags > 4 else (max(n_tags - 3, 0), max(n_tags - 3, 0))
    ratios = np.empty(n_tags)
    for cell in range(len(counts)):
        for tag in range(n_tags):
            ratios[tag] = counts[cell, tag] / profile[tag]
        scale = _select(ratios, upper)
        if lower < upper:
            scale = (scale + ratios[:upper].max()) / 2
        first, second, highest, runner_up = 0, 0, -1.0, -1.0
        for tag in range(n_tags):
            value = max(counts[cell, tag] - scale * profile[tag], 0.0)
            if value >= highest:
                first, second, highest, runner_up = tag, first, value, highest
            elif value >= runner_up:
                second, runner_up = tag, value
        pseudo = max(pseudo_count, scale * mean_ambient)
        hashtags[0, cell], hashtags[1, cell] = first, second
        values[0, cell], values[1, cell], values[2, cell] = highest + pseudo, runner_up + pseudo, pseudo


@kernel
def _select(values: Floats, rank: int) -> float:
    """Partition in place around `rank`. np.partition would allocate once per cell."""
    low, high = 0, len(values)
    while high - low > 1:
        pivot = values[(low + high) // 2]
        less = _move_to_front(values, low, high, pivot, False)
        if rank < less:
            high = less
        else:
            low = _move_to_front(values, less, high, pivot, True)
            if rank < low:
                break
    return values[rank]


@kernel
def _move_to_front(values: Floats, low: int, high: int, pivot: float, inclusive: bool) -> int:
    # Always swapping is faster than a branch that cannot be predicted.
    for i in range(low, high):
        value = values[i]
        values[i] = values[low]
        values[low] = value
        low += (value < pivot) | (inclusive & (value == pivot))
    return low
