"""The E-step: each droplet's posterior over one sample, a pair of samples, or no stain."""

from dataclasses import dataclass

import numpy as np

from ..._stats.jit import kernel
from ..._types import Floats, Ints
from .emission import Emission

N_SCALES = 20
SINGLET, PAIR, UNSTAINED = range(3)


@dataclass(frozen=True)
class Prior:
    """What is expected of a droplet before its counts are seen."""

    shares: Floats
    """Each sample's share of the cells."""
    kinds: Floats
    """The probability of each kind of droplet at each scale. Two cells bring more background than one."""


@dataclass(frozen=True)
class Expectation:
    """The posterior of each droplet, and the sums that the M-step needs."""

    posterior: Floats
    partners: Floats
    """Within the pairs, (i, j) has a probability in proportion to partners[i] * partners[j]."""
    absent: Floats
    carried: Floats
    kinds: Floats
    log_likelihood: float


def expect(bins: Ints, weights: Floats, emission: Emission, prior: Prior) -> Expectation:
    """Weigh every state of every droplet. Droplets with a weight of zero add nothing to the sums."""
    n_cells, n_tags = bins.shape
    posterior, partners = np.empty((n_cells, n_tags + 2), np.float32), np.empty((n_cells, n_tags), np.float32)
    everyone, carried, kinds = np.zeros_like(emission.absent), np.zeros_like(emission.absent), np.zeros((3, N_SCALES))
    per_state = prior.kinds * np.array([1, 2 / (1 - prior.shares @ prior.shares), 1])[:, None]
    odds = np.ascontiguousarray(emission.ratio() * prior.shares[:, None, None])
    total = _expect(bins, weights, emission.absent, odds, per_state, posterior, partners, everyone, carried, kinds)
    return Expectation(posterior, partners, np.maximum(everyone - carried, 0), carried, kinds, total)


@kernel
def _expect(
    bins: Ints,
    weights: Floats,
    absent: Floats,
    odds: Floats,
    prior: Floats,
    posterior: Floats,
    partners: Floats,
    everyone: Floats,
    carried: Floats,
    kinds: Floats,
) -> float:
    """Given the scale the hashtags are independent, so running sums cover all pairs in linear time."""
    n_tags, log_likelihood = bins.shape[1], 0.0
    base, singles, pairs, after = np.empty(N_SCALES), np.empty(N_SCALES), np.empty(N_SCALES), np.empty(N_SCALES)
    alone, paired, marginal = np.empty(N_SCALES), np.empty(N_SCALES), np.empty(N_SCALES)
    before = np.empty((n_tags, N_SCALES))
    for cell in range(len(bins)):
        weight = weights[cell]
        for s in range(N_SCALES):
            base[s], singles[s], pairs[s], after[s] = 1.0, 0.0, 0.0, 0.0
        for tag in range(n_tags):
            count = bins[cell, tag]
            for s in range(N_SCALES):
                base[s] *= absent[tag, count, s]
                before[tag, s] = singles[s]
                pairs[s] += singles[s] * odds[tag, count, s]
                singles[s] += odds[tag, count, s]
            if tag % 16 == 15:  # before the product underflows
                largest = 0.0
                for s in range(N_SCALES):
                    largest += base[s]
                for s in range(N_SCALES):
                    base[s] /= largest
                log_likelihood += weight * np.log(largest)

        total = doublet = unstained = 0.0
        for s in range(N_SCALES):
            marginal[s] = base[s] * (prior[SINGLET, s] * singles[s] + prior[PAIR, s] * pairs[s] + prior[UNSTAINED, s])
            total += marginal[s]
        for s in range(N_SCALES):
            base[s] /= total
            marginal[s] /= total
            alone[s], paired[s] = base[s] * prior[SINGLET, s], base[s] * prior[PAIR, s]
            doublet += paired[s] * pairs[s]
            unstained += base[s] * prior[UNSTAINED, s]
        posterior[cell, n_tags], posterior[cell, n_tags + 1] = doublet, unstained

        if weight > 0:
            log_likelihood += weight * np.log(total)
            for s in range(N_SCALES):
                kinds[SINGLET, s] += weight * alone[s] * singles[s]
                kinds[PAIR, s] += weight * paired[s] * pairs[s]
                kinds[UNSTAINED, s] += weight * base[s] * prior[UNSTAINED, s]
            for tag in range(n_tags - 1, -1, -1):
                count = bins[cell, tag]
                for s in range(N_SCALES):
                    others = before[tag, s] + after[s]
                    carried[tag, count, s] += weight * odds[tag, count, s] * (alone[s] + paired[s] * others)
                    everyone[tag, count, s] += weight * marginal[s]
                    after[s] += odds[tag, count, s]

        for s in range(N_SCALES):
            paired[s] *= pairs[s] / (singles[s] * doublet + 1e-300)
        for tag in range(n_tags):
            count, own, partner = bins[cell, tag], 0.0, 0.0
            for s in range(N_SCALES):
                own += alone[s] * odds[tag, count, s]
                partner += paired[s] * odds[tag, count, s]
            posterior[cell, tag], partners[cell, tag] = own, partner
    return log_likelihood
