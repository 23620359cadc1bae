"""The hybrid of hashing calls and genotype calls."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._data.containers import Batches, find_column, obs_column, writable
from .._data.read import Stored
from .._data.write import Result, check_key, table, write_result
from .._errors import InputError, check_choice, check_range, listing, warn
from .._labels import ABSENT, Labels, bare
from .._methods.hybrid import EVIDENCE, Matching, combine, match_clusters
from .._names import ONLY_BATCH, Outcome
from .._runner.derived import tally
from .._runner.evidence import evidence_by_lane
from .._types import Data
from ..io._genotypes import genotype_calls_of, read_genotype_calls


def hybrid(
    data: Data,
    *,
    calls: str = "demux",
    genotypes: Any = "genotype",
    min_convergence: float = 0.7,
    hashtags: Sequence[str] | Mapping[Any, Sequence[str]] | None = None,
    matches: Mapping[Any, Any] | None = None,
    clusters: Literal["per_batch", "shared"] | None = None,
    batch_key: str | None = None,
    key_added: str = "hybrid",
    copy: bool = False,
) -> Data | None:
    """Name genotype clusters by their hashtags, and let each kind of call fill the other's gaps (Li et al. 2024).

    Parameters
    ----------
    data
        An AnnData or a MuData. It needs no counts.
    calls
        An `obs` column of hashing calls, ours or another tool's. Cells that were not stained may have none.
    genotypes
        An `obs` column of genotype calls, a table or a path for :func:`hashdx.io.read_genotype_calls`,
        or `{lane: ...}`.
    min_convergence
        If fewer of the cells that both call singlets agree, the hashing calls are kept, with a warning.
    hashtags
        All the samples in the pool, or `{lane: samples}`. If one has no singlets, the one cluster left over is it.
    matches
        `{cluster: hashtag}`, or `{lane: {...}}`, to override the matching.
    clusters
        Whether cluster names mean the same in every lane (`"shared"`) or not (`"per_batch"`).
        Required with several lanes, unless `genotypes` is given by lane.
    batch_key
        An `obs` column of lanes. By default the one that `calls` were made with.
    key_added
        The key under which results are stored.
    copy
        Return a changed copy, and leave `data` as it is.

    Returns
    -------
    The copy if `copy`, and else None. With `K` for `key_added`, the slots of every caller are written, and:

    `obs[K_evidence]`
        What the call rests on: `both`, `hashtag` or `genotype`.
    `uns[K]["convergence"]`
        The share of cells, among the singlets of both, on which they agree. `uns[K]["fit"]` has it by lane.
    `uns[K]["matches"]`
        Each cluster's hashtag and status. `uns[K]["table"]` counts the cells by hashing call and cluster.
    """
    if isinstance(hashtags, re.Pattern | str):
        raise InputError("hashtags= must list the samples in the pool.")
    check_range(0, 1, min_convergence=min_convergence)
    data = writable(data, copy)
    stored = Stored(data, calls)
    if stored.basis.record.get("params", {}).get("alleles") is not None:
        raise InputError(
            f"{calls!r} was called with alleles, so it is no independent check on the genotypes. "
            "Use it as it is, or call again without alleles=."
        )
    batch_key = batch_key or stored.batch_key
    check_key(key_added, [calls, batch_key, genotypes if isinstance(genotypes, str) else None])
    batches = Batches.of(data, batch_key, stored.cells, stored.home)
    groups = _groups(batches, clusters, by_lane=isinstance(genotypes, Mapping))
    genotype = _genotype_labels(data, genotypes, batches, stored.cells)

    declared = groups.spread("hashtags", *_pooled(hashtags, groups))
    manual = groups.spread("matches", matches, any(isinstance(own, Mapping) for own in (matches or {}).values()))
    listed = [str(name) for own in declared.values() for name in (() if own is None else own)]
    asked = [str(name) for own in manual.values() for name in (own or {}).values()]
    samples = [*stored.labels.names, *listed]
    if typos := [name for name in asked if name not in samples and bare(name) in {bare(own) for own in samples}]:
        raise InputError(
            f"matches= names {listing(typos)}, but the samples are spelled {listing(dict.fromkeys(samples))}."
        )
    labels = stored.sample_labels.renamed(list(dict.fromkeys([*stored.labels.names, *listed, *asked])))
    outcome = np.where(stored.outcome == Outcome.MISSING, Outcome.NO_COUNTS, stored.outcome)
    hashing = np.where(outcome == Outcome.NO_COUNTS, ABSENT, labels.codes)

    sample, evidence, fits = hashing.copy(), np.full(len(hashing), -1), {}
    for name, rows in groups.rows().items():
        is_declared = np.isin(labels.names, [] if declared[name] is None else list(map(str, declared[name])))
        overrides = _overrides(manual[name] or {}, genotype.names, labels.names)
        fits[name] = match_clusters(
            hashing[rows], genotype.codes[rows], len(genotype.names), is_declared, overrides, min_convergence
        )
        outcome[rows], sample[rows], evidence[rows] = combine(
            hashing[rows], outcome[rows], genotype.codes[rows], fits[name]
        )
    record = _describe(fits, groups, labels, genotype, min_convergence, calls)

    first, second = (pd.Index(labels.names).get_indexer(stored.leading(rank)) for rank in ("first", "second"))
    named = np.where(sample >= 0, sample, first)
    params = {"calls": calls, "genotypes": genotypes, "min_convergence": min_convergence, "hashtags": hashtags}
    result = Result(
        "hybrid",
        params | {"matches": matches, "clusters": clusters, "batch_key": batch_key},
        labels.names,
        stored.cells,
        outcome,
        named,
        np.where(second == named, first, second),
        columns={"evidence": pd.Categorical.from_codes(evidence, EVIDENCE)},
        record=record | {"thresholds": tally(batches, labels.names, outcome, sample, listed)},
    )
    write_result(data, key_added, result, home=stored.home)
    return data if copy else None


def _groups(batches: Batches, clusters: str | None, *, by_lane: bool) -> Batches:
    """Give the sets of cells within which cluster names mean the same."""
    if clusters is not None:
        check_choice("clusters", clusters, ("per_batch", "shared"))
    elif len(batches.names) > 1 and not by_lane:
        raise InputError(
            "There are several lanes, so say what their cluster names mean: clusters='shared' if all lanes were "
            "clustered together, or clusters='per_batch' if each was clustered alone (--clusters)."
        )
    if clusters == "per_batch" and batches.names == (ONLY_BATCH,):
        raise InputError("clusters='per_batch' needs the lanes. Give batch_key=.")
    return Batches((ONLY_BATCH,), np.zeros_like(batches.codes)) if clusters == "shared" else batches


def _pooled(hashtags: Any, groups: Batches) -> tuple[Any, bool]:
    if isinstance(hashtags, Mapping) and groups.names == (ONLY_BATCH,):
        return [name for own in hashtags.values() for name in own], False
    return hashtags, isinstance(hashtags, Mapping)


def _genotype_labels(data: Data, genotypes: Any, batches: Batches, cells: pd.Index) -> Labels:
    if isinstance(genotypes, str) and (find_column(data, genotypes, cells) is not None or not _is_path(genotypes)):
        labels = Labels.parse(obs_column(data, genotypes, cells))
    else:
        column = np.full(len(cells), None, object)
        rows = batches.rows()
        for lane, (calls, positions) in evidence_by_lane(
            "genotypes", genotypes, _load, batches, cells, what="the genotype calls"
        ).items():
            column[rows[lane]] = np.where(positions >= 0, calls[positions], np.nan)
        labels = Labels.parse(pd.Series(column))
    # An empty table would have no cluster to index.
    return labels if labels.names else Labels(("",), labels.codes)


def _is_path(text: str) -> bool:
    return Path(text).exists() or "/" in text or "." in text


def _load(given: Any) -> tuple[np.ndarray, pd.Index]:
    if isinstance(given, str | PathLike):
        calls = read_genotype_calls(given)
    elif isinstance(given, pd.Series):
        calls = genotype_calls_of(given.to_frame("genotype"))
    elif not isinstance(given, pd.DataFrame) and not hasattr(given, "obs"):
        raise InputError(
            "genotypes= takes an obs column's name, a table or Series by barcode, or a path, not "
            f"{type(given).__name__}."
        )
    else:
        calls = genotype_calls_of(given if isinstance(given, pd.DataFrame) else given.obs)
    return calls["genotype"].to_numpy(object), calls.index


def _overrides(matches: Mapping[Any, Any], clusters: Sequence[str], hashtags: Sequence[str]) -> dict[int, int]:
    if unknown := [cluster for cluster in matches if str(cluster) not in clusters]:
        raise InputError(
            f"matches= is {{cluster: hashtag}}, but {listing(unknown)} is none of the clusters {listing(clusters)}."
        )
    return {clusters.index(str(cluster)): hashtags.index(str(name)) for cluster, name in matches.items()}


def _describe(
    fits: Mapping[str, Matching], groups: Batches, hashing: Labels, genotype: Labels, least: float, calls: str
) -> dict[str, Any]:
    """Warn of what did not work, and make the tables of `uns`."""
    matches, crossed, typed = [], [], {}
    for (name, fit), rows in zip(fits.items(), groups.rows().values(), strict=True):
        sizes = np.bincount(np.maximum(genotype.codes[rows], -1) + 1, minlength=len(genotype.names) + 1)[1:]
        own = [
            {
                "batch": name,
                "cluster": genotype.names[cluster],
                "hashtag": "|".join(np.array(hashing.names)[fit.owners[:, cluster]])
                if fit.status[cluster] != "unmatched"
                else "",
                "status": fit.status[cluster],
                "n_cells": sizes[cluster],
                "n_singlets": fit.table[:, cluster].sum(),
                "n_agreeing": fit.table[fit.owners[:, cluster], cluster].sum(),
            }
            for cluster in np.flatnonzero(sizes)
        ]
        matches += own
        pairs = pd.DataFrame({"hashing": hashing.text(rows), "genotype": genotype.text(rows)})
        crossed.append(
            pairs.astype(object)
            .fillna("No call")
            .value_counts(sort=False)
            .rename("n_cells")
            .reset_index()
            .assign(batch=name)
        )
        lane = "" if name == ONLY_BATCH else f"Lane {name!r}: "
        typed[name] = bool((genotype.codes[rows] != ABSENT).any())
        if not fit.converged and (typed[name] or len(fits) == 1):
            warn(lane + _why_not_converged(fit, least, calls))
        elif unmatched := [
            row["cluster"] for row in own if row["status"] == "unmatched" and row["n_cells"] > sizes.sum() / 200
        ]:
            warn(
                f"{lane}No hashtag can name the cluster {listing(unmatched)}, so it rescues no cell. If one sample's "
                "stain failed, list all samples in hashtags=, or name the cluster in matches=."
            )
        elif fit.converged and fit.homeless:
            warn(
                f"{lane}No genotype cluster belongs to {listing(hashing.names[tag] for tag in fit.homeless)}. Check "
                "the number of donors."
            )
    n_both = np.array([fit.table.sum() for fit in fits.values()])
    scores = np.array([fit.convergence for fit in fits.values()])
    return {
        "convergence": float(np.nansum(scores * n_both) / n_both.sum()) if n_both.any() else np.nan,
        "matches": pd.DataFrame(
            matches, columns=["batch", "cluster", "hashtag", "status", "n_cells", "n_singlets", "n_agreeing"]
        ),
        "table": pd.concat(crossed, ignore_index=True),
        "fit": table(
            [
                {
                    "batch": name,
                    "convergence": fit.convergence,
                    "converged": fit.converged,
                    "has_genotypes": typed[name],
                }
                for name, fit in fits.items()
            ]
        ),
    }


def _why_not_converged(fit: Matching, least: float, calls: str) -> str:
    if np.isnan(fit.convergence):
        return (
            "No cell is a singlet by both hashing and genotype, so there is no convergence and the hashing calls are "
            "kept."
        )
    cause = f"is under {least:g}" if fit.convergence < least else "comes from clusters that do not separate the samples"
    return (
        f"The convergence of {fit.convergence:.2f} {cause}, so the hashing calls are kept. The likely causes are "
        "genotypes of another lane, a wrong number of donors, or doublets that misled the clustering. For the last, "
        f"cluster again without the hashing doublets: hd.tl.genotype_clusters(mask=obs[{calls!r}] != 'Doublet'), or "
        "souporcell on the list from hd.io.write_barcodes."
    )
