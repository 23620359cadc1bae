"""The BFF callers."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from .._callers import CALLERS
from .._data.counts import locate
from .._docs import shared_docs
from .._errors import InputError, check_range
from .._methods import bff
from .._runner import run
from .._runner.run import fit_only
from .._types import Data, Hashtags, PerHashtag


@shared_docs
def bff_cluster(
    data: Data,
    *,
    alpha: float = 0.05,
    beta: float = 0.05,
    delta: float = 0.1,
    thresholds: PerHashtag = None,
    hashtags: Hashtags = None,
    layer: str | None = None,
    obsm: str | None = None,
    mod: str | None = None,
    batch_key: str | None = None,
    assume_filtered: bool = False,
    key_added: str = "bff_cluster",
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Call droplets by their two highest BQN values (Boggy et al. 2022).

    Each hashtag is split at the valley of its log counts, and the two sides are quantile-normalised apart.
    In the plane of the highest and second-highest value, singlets are one cluster, which three lines bound.

    Parameters
    ----------
    $data
    alpha
        A cell is `Negative` below the value at which the density of the highest values falls to `alpha` of its peak.
    beta
        It is a `Doublet` above the value at which the density of the second-highest falls to `beta` of its peak.
    delta
        Its top two must also differ by this share of the distance between background and signal.
    $thresholds
    $common

    Returns
    -------
    $slots
    `layers["bqn"]`
        BQN counts: in `obsm` if the hashtags are not variables, and named `K_bqn` under another key.
    """
    check_range(0, 1, ends=False, alpha=alpha, beta=beta)
    check_range(0, 1, delta=delta)
    return run(CALLERS["bff_cluster"], bff.bff_cluster, **locals())


@shared_docs
def bff_raw(
    data: Data,
    *,
    thresholds: PerHashtag = None,
    hashtags: Hashtags = None,
    layer: str | None = None,
    obsm: str | None = None,
    mod: str | None = None,
    batch_key: str | None = None,
    assume_filtered: bool = False,
    key_added: str = "bff_raw",
    n_jobs: int | None = None,
    copy: bool = False,
) -> Data | None:
    """Call droplets by the valley between each hashtag's background and signal (Boggy et al. 2022).

    No count above its threshold is `Negative`, one is a singlet, and more are a `Doublet`.

    Parameters
    ----------
    $data
    $thresholds
    $common

    Returns
    -------
    $slots
    """
    return run(CALLERS["bff_raw"], bff.bff_raw, **locals())


@shared_docs
def bff_parameter_scan(
    data: Data,
    *,
    values: Sequence[float] = (0.05, 0.1, 0.15, 0.2, 0.25, 0.5),
    thresholds: PerHashtag = None,
    hashtags: Hashtags = None,
    layer: str | None = None,
    obsm: str | None = None,
    mod: str | None = None,
    batch_key: str | None = None,
    assume_filtered: bool = False,
) -> pd.DataFrame:
    """Show what each parameter of :func:`bff_cluster` would cost, with the other two at their defaults.

    Parameters
    ----------
    $data
    values
        The values to try for `alpha`, `beta` and `delta`.
    $thresholds
    $where
    batch_key
        An `obs` column of lanes, each of which is scanned on its own.
    assume_filtered
        Go on even if most barcodes look like empty droplets.

    Returns
    -------
    A row per lane, parameter and value: the `limit` in log10(BQN + 1), and `n_singlets`, `n_doublets` and
    `n_negatives` among the cells with counts. Nothing is written to `data`.
    """
    for value in values:
        check_range(0, 1, ends=False, values=value)
    source = locate(data, hashtags=hashtags, layer=layer, obsm=obsm, mod=mod)
    method = partial(bff.parameter_scan, values=values, defaults=bff_cluster.__kwdefaults__ or {})
    _, assembly = fit_only(CALLERS["bff_raw"], method, data, source, hashtags, batch_key, assume_filtered, thresholds)
    if not assembly.rows:
        raise InputError("Fewer than two hashtags are in use, so there is no second-highest value to scan.")
    return pd.DataFrame(assembly.rows)
