"""Donors from alleles alone."""

import numpy as np
from scipy import sparse

from ..._errors import InputError
from ..._limits import MIN_CELLS
from ..._types import Floats, Ints, Mask
from ..demux import decide
from ..result import Calls
from .cells import Belief, alternate
from .donors import Population
from .reads import Reads

MIN_READS = 5
_START_CELLS = 10_000
_MAX_ROUNDS = 20


def genotype_clusters(reads: Reads, learn_from: Mask, *, n_donors: int, min_confidence: float) -> Calls:
    """Start with too many clusters, and drop those that are copies or doublets of the others."""
    population, n_cells = Population(reads), len(learn_from)
    enough = reads.per_cell >= MIN_READS
    usable = np.flatnonzero(learn_from & enough)
    if len(usable) < max(MIN_CELLS, 5 * n_donors) or reads.n_variants <= 2 * n_donors:
        raise InputError(
            f"Only {len(usable):,} cells have {MIN_READS} reads or more, at {reads.n_variants:,} informative "
            f"variants: too few to find {n_donors} donors. Count alleles at more variants, or widen mask=."
        )
    rows = usable[np.argsort(reads.fingerprint[usable], kind="stable")[:_START_CELLS]]
    singlet = np.zeros((n_cells, n_donors + max(2, n_donors // 2)))
    singlet[rows, _spectral_clusters(population, rows, n_donors, singlet.shape[1])] = 1

    rounds = 3
    while singlet.shape[1] > n_donors:
        fit = alternate(population, Belief.none(*singlet.shape), singlet, learn_from, rounds)
        singlet, rounds = np.delete(fit.singlet, population.distinctness(fit.genotypes).argmin(), axis=1), 1
    fit = alternate(population, Belief.none(n_cells, n_donors), singlet, learn_from, _MAX_ROUNDS)

    by_size = np.argsort(-fit.singlet.sum(axis=0), kind="stable")
    posterior = np.column_stack([np.column_stack([fit.singlet[:, by_size], fit.doublet]) * enough[:, None], ~enough])
    outcome, first, second, confidence = decide(posterior, fit.partners[:, by_size], min_confidence, None)
    per_read = population.distinctness(fit.genotypes) / (reads.per_cell @ fit.singlet + 1)
    redundant = np.count_nonzero(per_read < max(np.median(per_read), 0) / 4)
    note = f"{redundant} of the {n_donors} clusters cannot be told from the others. The pool may hold fewer donors."
    return Calls(
        outcome,
        first,
        second,
        confidence=confidence,
        posterior=posterior,
        fit={"converged": fit.converged, "ambient": fit.genotypes.ambient, "n_variants": reads.n_variants},
        notes=(note,) if redundant else (),
    )


def _spectral_clusters(population: Population, rows: Ints, n_donors: int, n_clusters: int) -> Ints:
    """Cluster the cells on the leading components of their departures from the pool's allele frequencies."""
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    matrix, p = population.reads.matrix(rows), population.frequency
    coverage = np.asarray(matrix.sum(axis=0)).reshape(-1, 2).sum(axis=1)
    # A few very deep variants would otherwise be the components.
    scale = 1 / np.sqrt(p * (1 - p) * (coverage + np.median(coverage) + 1) ** 0.5)
    departure: Floats = (np.column_stack([-p, 1 - p]) * scale[:, None]).ravel()
    alleles = np.arange(len(departure))
    residuals = normalize(matrix @ sparse.csr_matrix((departure, (alleles, alleles // 2))))
    left, strength, _ = randomized_svd(residuals, n_donors + 1, n_iter=6, random_state=0)
    return KMeans(n_clusters, n_init=3, random_state=0).fit_predict(normalize(left * strength))
