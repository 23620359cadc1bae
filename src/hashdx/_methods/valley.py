"""BFF's threshold: the valley in the density of a hashtag's log counts (Boggy et al. 2022, section 6.4)."""

from dataclasses import dataclass

import numpy as np

from .._stats.background import Lane
from .._stats.density import Binned, Density
from .._types import Floats, Ints
from .cutoffs import Cutoffs, settle

_MAX_PEAKS = 3


@dataclass(frozen=True)
class Valley:
    """The lowest point between a hashtag's background and signal, in raw counts."""

    cutoff: float
    depth: float
    """The density there, as a share of the lower peak's."""
    low_mode: float
    high_mode: float


def find_cutoffs(lane: Lane, manual: Floats) -> Cutoffs:
    """Take each hashtag's valley, or other evidence where the valley is missing or implausible."""
    found = np.full(lane.n_hashtags, np.nan)
    for tag in np.flatnonzero(np.isnan(manual)):
        if valley := find_valley(lane.values, lane.histogram[tag]):
            found[tag] = valley.cutoff
    return settle(lane, found, manual, tolerance=0.1)


def smooth(values: Floats, histogram: Floats) -> tuple[Density, Ints]:
    """Widen the Sheather-Jones bandwidth step by step until few peaks are left."""
    sample = Binned.of_counts(values, histogram)
    for bandwidth, density in sample.widening(first=2):
        # A few outliers are no population, and must not force the bandwidth up.
        peaks = density.peaks(floor=max(2.5 * sample.one_cell(bandwidth), 1e-3 * float(density.height.max())))
        if len(peaks) <= _MAX_PEAKS:
            break
    return density, peaks


def find_valley(values: Floats, histogram: Floats) -> Valley | None:
    """Pair the tallest peak with the one that stands out most beside it."""
    density, peaks = smooth(values, histogram)
    if len(peaks) < 2:
        return None
    height = density.height
    tallest, *others = peaks[np.argsort(-height[peaks])]
    valleys = [density.valley(*sorted((tallest, peak))) for peak in others]
    best = int(np.argmax(height[others] - height[valleys]))
    low, high = sorted((tallest, others[best]))
    # The jitter adds a half on average, and the logarithm a one.
    cutoff, low_mode, high_mode = np.maximum(10 ** density.grid[[valleys[best], low, high]] - 1.5, 0)
    return Valley(cutoff, height[valleys[best]] / height[others[best]], low_mode, high_mode)
