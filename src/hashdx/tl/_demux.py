"""The recommended caller."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from .._callers import CALLERS
from .._data.alleles import AlleleCounts
from .._data.containers import Batches, modalities, modality
from .._docs import shared_docs
from .._errors import check_range
from .._methods.demux import demux as fit_demux
from .._methods.genotypes.joint import add_alleles
from .._methods.genotypes.reads import Reads
from .._methods.result import Calls
from .._runner import run
from .._runner.evidence import evidence_by_lane
from .._types import Data, Hashtags
from ..io import read_allele_counts


@shared_docs
def demux(
    data: Data,
    *,
    alleles: Any = None,
    min_confidence: float = 0.5,
    max_error_rate: float | None = None,
    max_iter: int = 200,
    hashtags: Hashtags = None,
    layer: str | None = None,
    obsm: str | None = None,
    mod: str | None = None,
    batch_key: str | None = None,
    assume_filtered: bool = False,
    key_added: str = "demux",
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    r"""Call droplets with one model of all their hashtags. This is the caller to use, and it needs no tuning.

    A droplet holds one sample, two, or an unstained cell, and has a hidden background scale :math:`s`.
    Given these, its hashtags are independent:

    .. math::
        y_k \sim \mathrm{NB}(a_k s, r_k) + \text{a rare Pareto excess}
        + [\text{carries } k] \, \mathrm{LogNormal}(m_k + c_k \log s, \sigma_k)

    Each signal is a mixture of three such log-normals, and cross-talk between hashtags is taken off first.
    Everything is learned from the lane by EM. See :doc:`/methods/demux`.

    Parameters
    ----------
    $data
    alleles
        Allele counts to join with the hashtags in one posterior: an AnnData from
        :func:`hashdx.io.read_allele_counts`, its path, a modality's name, or `{lane: ...}`.
    min_confidence
        A droplet whose likeliest state is less likely than this is `Negative`, for the reason `ambiguous`.
    max_error_rate
        In place of `min_confidence`, keep as many singlets as this expected share of errors allows, in each lane.
    max_iter
        The most EM iterations. `uns[K]["fit"]` says for each lane whether the fit converged.
    $common

    Returns
    -------
    $slots
    `obs[K_confidence]`
        The probability of the likeliest state.
    `obsm[K_posterior]`
        The probability of each state. :func:`hashdx.get.posterior` gives it with names.

    Examples
    --------
    >>> import hashdx as hd
    >>> adata = hd.datasets.simulate(2000, 4)
    >>> hd.tl.demux(adata)
    >>> bool(hd.metrics.score(adata.obs["demux"], adata.obs["truth"]).f > 0.95)
    True
    """
    check_range(0, 1, min_confidence=min_confidence, max_error_rate=max_error_rate)
    check_range(1, inf, max_iter=max_iter)
    options = {name: value for name, value in locals().items() if name != "alleles"}
    refiner = None if alleles is None else _Alleles(data, alleles, min_confidence, max_error_rate)
    return run(CALLERS["demux"], fit_demux, **options, refiner=refiner)


@dataclass(frozen=True)
class _Alleles:
    """The step that joins each lane's allele counts with its hashtags."""

    data: Data
    alleles: Any
    min_confidence: float
    max_error_rate: float | None

    @property
    def params(self) -> Mapping[str, Any]:
        return {"alleles": self.alleles}

    def for_lanes(self, batches: Batches, cells: pd.Index) -> Mapping[str, Callable[[Calls], Calls]]:
        tables = evidence_by_lane("alleles", self.alleles, self._open, batches, cells, what="the allele counts")
        return {
            lane: partial(_refine, *table.rows(positions), self.min_confidence, self.max_error_rate)
            for lane, (table, positions) in tables.items()
        }

    def _open(self, alleles: Any) -> tuple[AlleleCounts, pd.Index]:
        if isinstance(alleles, str | PathLike):
            is_modality = alleles in modalities(self.data) or (modalities(self.data) and not Path(alleles).exists())
            alleles = modality(self.data, str(alleles)) if is_modality else read_allele_counts(alleles)
        return AlleleCounts.of(alleles), alleles.obs_names


def _refine(
    alt: sparse.csr_matrix, depth: sparse.csr_matrix, min_confidence: float, max_error_rate: float | None, calls: Calls
) -> Calls:
    return add_alleles(calls, Reads.of(alt, depth), min_confidence=min_confidence, max_error_rate=max_error_rate)
