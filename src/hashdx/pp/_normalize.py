"""Normalised counts, stored beside the raw ones."""

from typing import Literal

import numpy as np

from .._callers import CALLERS
from .._data.containers import Batches, writable
from .._data.counts import locate
from .._data.write import check_matrix_key, write_matrix
from .._docs import shared_docs
from .._errors import check_choice
from .._methods.bff import normalize_only
from .._names import BQN
from .._runner.run import fit_only
from .._stats.normalize import NORMALIZATIONS
from .._stats.pool import Pool
from .._types import Data, Hashtags, PerHashtag, Selection


@shared_docs
def bqn(
    data: Data,
    *,
    thresholds: PerHashtag = None,
    hashtags: Hashtags = None,
    layer: str | None = None,
    obsm: str | None = None,
    mod: str | None = None,
    batch_key: str | None = None,
    assume_filtered: bool = False,
    key_added: str = BQN,
    copy: bool = False,
) -> Data | None:
    """Apply bimodal quantile normalisation (Boggy et al. 2022).

    Each hashtag is split at its BFF threshold. The counts above and those below are then
    quantile-normalised apart, so that all hashtags share one background and one signal.

    Parameters
    ----------
    $data
    $thresholds
    $where
    batch_key
        An `obs` column of lanes, each of which is normalised on its own.
    assume_filtered
        Go on even if most barcodes look like empty droplets.
    key_added
        The layer to write, or the `obsm` array if the hashtags are not variables.
    copy
        Return a changed copy, and leave `data` as it is.

    Returns
    -------
    The copy if `copy`, and else None. `layers["bqn"]` is on the count scale. Unused hashtags are zero.
    """
    data = writable(data, copy)
    source = locate(data, hashtags=hashtags, layer=layer, obsm=obsm, mod=mod)
    check_matrix_key(source, key_added)
    counts, assembly = fit_only(
        CALLERS["bff_cluster"], normalize_only, data, source, hashtags, batch_key, assume_filtered, thresholds
    )
    if assembly.normalized is not None:
        write_matrix(counts.source, key_added, assembly.normalized)
    return data if copy else None


@shared_docs
def normalize(
    data: Data,
    method: Literal["clr", "log2center", "quantile", "log1p"] = "clr",
    *,
    hashtags: Selection | None = None,
    layer: str | None = None,
    obsm: str | None = None,
    mod: str | None = None,
    batch_key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Normalise each hashtag across cells. No caller needs this: they all take raw counts.

    Parameters
    ----------
    $data
    method
        `"clr"` is Seurat's, ln(1 + count / exp(mean of ln(1 + count))). `"log2center"` is deMULTIplex's, log2(count)
        less its mean, with zeros counted as ones. `"quantile"` gives all hashtags their average distribution.
    $where
    batch_key
        An `obs` column of lanes, each of which is normalised on its own.
    key_added
        The layer to write, or the `obsm` array if the hashtags are not variables. By default `method`.
    copy
        Return a changed copy, and leave `data` as it is.

    Returns
    -------
    The copy if `copy`, and else None. The values go to `layers[method]`, and the counts stay as they are.
    """
    check_choice("method", method, NORMALIZATIONS)
    data = writable(data, copy)
    source = locate(data, hashtags=hashtags, layer=layer, obsm=obsm, mod=mod)
    check_matrix_key(source, key_added or method)
    counts = source.counts()
    values = np.zeros(counts.values.shape, np.float32)
    for rows in Batches.of(data, batch_key, counts.cells, source.holder).rows().values():
        lane = counts.values[rows]
        present = np.ones(lane.shape[1], np.bool_) if counts.missing is None else ~counts.missing[rows].all(axis=0)
        pool, normalized = Pool(lane[:, present]), np.zeros(lane.shape, np.float32)
        normalized[:, present] = pool.apply(NORMALIZATIONS[method](pool))
        values[rows] = normalized
    if counts.missing is not None:
        values[counts.missing] = np.nan
    write_matrix(source, key_added or method, values)
    return data if copy else None
