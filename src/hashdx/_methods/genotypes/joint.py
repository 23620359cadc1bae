"""One posterior from hashtags and alleles."""

from dataclasses import replace

import numpy as np

from ..._names import Outcome
from ..._types import Floats, Ints, Mask
from ..demux import decide
from ..result import Calls
from .cells import Assignment, Belief, alternate
from .clusters import MIN_READS
from .donors import Population
from .reads import Reads

_MAX_ROUNDS = 8
_SURE = 0.9
_CERTAIN = 0.99
_MAX_OVERRULED = 0.08


def add_alleles(calls: Calls, reads: Reads, *, min_confidence: float, max_error_rate: float | None) -> Calls:
    """Refine `demux`'s calls, which here cover every cell, with genotypes learned from those calls."""
    if calls.posterior is None or calls.partners is None or reads.n_variants == 0:
        return _ignore(calls, "there are too few used hashtags or informative variants.")
    hashing, population = calls.posterior.astype(np.float64), Population(reads)
    called = calls.outcome == Outcome.SINGLET
    start = hashing[:, :-2] * called[:, None]
    donor = population.group_by_donor(population.learn(start))
    # The extra, last donor has no hashtag. Without it, a failed hashtag's cells would go to the nearest genotype.
    membership = np.eye(donor.max() + 2)[donor]
    sure = called & (hashing[:, :-2].max(axis=1) > _SURE)
    # If the alleles belong to these cells, a cell's own donor fits them better than the pool's average.
    log_likelihood = reads.log_likelihood(population.learn(start @ membership).table)
    if donor.max() == 0 or (log_likelihood[sure, donor[calls.first[sure]]] - log_likelihood[sure, -1]).sum() <= 0:
        return _ignore(calls, "they do not tell the hashtags' cells apart. Are they another lane's, or of one donor?")

    belief, twins = _by_donor(hashing, calls.partners, membership)
    fit = alternate(population, belief, start @ membership, np.ones(len(start), np.bool_), _MAX_ROUNDS)
    overruled = sure & (fit.singlet.max(axis=1) > 0.5) & (fit.singlet.argmax(axis=1) != donor[calls.first])
    if overruled.sum() > _MAX_OVERRULED * sure.sum():
        return _ignore(
            calls, f"they contradict {overruled.sum() / sure.sum():.0%} of the sure calls. Are they this lane's?"
        )

    informed = reads.per_cell >= MIN_READS
    posterior = np.where(informed[:, None], _by_hashtag(fit, hashing, twins, donor), hashing).astype(np.float32)
    # Where each side is beyond doubt and they name different donors, something is wrong with the cell.
    conflict = overruled & informed & (hashing[:, :-2].max(axis=1) > _CERTAIN)
    posterior[conflict] = np.arange(posterior.shape[1]) == posterior.shape[1] - 1
    partners = np.where(informed[:, None], fit.partners[:, donor] + calls.partners / 2, calls.partners)
    outcome, first, second, confidence = decide(posterior, partners, min_confidence, max_error_rate)
    return replace(
        calls,
        outcome=_with_reasons(outcome, calls.outcome, informed & (fit.singlet[:, -1] > 0.5), conflict),
        first=first,
        second=second,
        confidence=confidence,
        posterior=posterior,
        fit={**calls.fit, "used_alleles": True, "n_donors": donor.max() + 1, "ambient": fit.genotypes.ambient},
    )


def _ignore(calls: Calls, why: str) -> Calls:
    return replace(
        calls,
        fit={**calls.fit, "used_alleles": False},
        notes=(*calls.notes, f"The alleles were ignored, because {why}"),
    )


def _by_donor(hashing: Floats, partners: Floats, membership: Floats) -> tuple[Belief, Floats]:
    """Sum the hashtags' posterior by donor. A doublet of one donor's two hashtags, a twin, is a singlet to alleles."""
    partners = np.maximum(partners.astype(np.float64), 1e-7)
    of_donor = partners @ membership
    in_pair = partners * (partners.sum(axis=1, keepdims=True) - partners)
    twin_pairs = np.maximum(of_donor**2 - partners**2 @ membership, 0) * (membership.sum(axis=0) > 1)
    twins = hashing[:, [-2]] * twin_pairs / in_pair.sum(axis=1, keepdims=True)
    doublet = np.maximum(hashing[:, -2] - twins.sum(axis=1), 0)
    return Belief(hashing[:, :-2] @ membership + twins, doublet, of_donor, hashing[:, -1]), twins


def _by_hashtag(fit: Assignment, hashing: Floats, twins: Floats, donor: Ints) -> Floats:
    """Hand each donor's probability to its hashtags. Where it has several, the hashtags alone divide it."""
    posterior = np.column_stack([fit.singlet[:, donor], fit.doublet, fit.singlet[:, -1]])
    for shared in np.flatnonzero(np.bincount(donor) > 1):
        tags = np.flatnonzero(donor == shared)
        # If the hashtags point to no sample of this donor, knowing the donor names none.
        unnamed = (1 - hashing[:, -2] - hashing[:, tags].sum(axis=1)).clip(1e-9) * len(tags) / len(donor)
        parts = np.column_stack([hashing[:, tags], twins[:, shared], unnamed])
        parts *= (fit.singlet[:, shared] / parts.sum(axis=1))[:, None]
        posterior[:, tags] = parts[:, :-2]
        posterior[:, -2:] += parts[:, -2:]
    return posterior


def _with_reasons(outcome: Ints, before: Ints, unknown_donor: Mask, conflict: Mask) -> Ints:
    negative = outcome == Outcome.UNSTAINED
    return np.select(
        [
            conflict & ~unknown_donor,
            negative & unknown_donor,
            negative & (before == Outcome.NO_COUNTS),
            negative & (before != Outcome.UNSTAINED),
        ],
        [Outcome.CONFLICT, Outcome.UNMATCHED_CLUSTER, Outcome.NO_COUNTS, Outcome.AMBIGUOUS],
        default=outcome,
    )
