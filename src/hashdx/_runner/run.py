"""The path that every caller takes from a container to its slots."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._callers import Caller
from .._data.containers import Batches, all_cells, modalities, positions_in, writable
from .._data.counts import Counts, Source, locate
from .._data.write import Result, check_key, check_matrix_key, write_matrix, write_result
from .._errors import InputError, listing, warn
from .._methods.result import Calls
from .._names import BQN, slot
from .._types import Data, Hashtags, PerHashtag
from .assemble import Assembly
from .inputs import LaneInput, Refiner, make_tasks, split_lanes
from .lane import Fitted, Task, fit_lane


def run(
    caller: Caller,
    method: Callable[..., Calls],
    data: Data,
    *,
    hashtags: Hashtags,
    layer: str | None,
    obsm: str | None,
    mod: str | None,
    batch_key: str | None,
    assume_filtered: bool,
    key_added: str,
    n_jobs: int | None,
    copy: bool,
    thresholds: PerHashtag = None,
    ambient: Any = None,
    refiner: Refiner | None = None,
    **options: Any,
) -> Data | None:
    """Run `method` with its `options` on each lane of `data`, and store the result. A failure changes nothing."""
    data = writable(data, copy)
    source = locate(data, hashtags=hashtags, layer=layer, obsm=obsm, mod=mod)
    bqn_key = BQN if key_added == caller.name else slot(key_added, BQN)
    check_key(key_added, [batch_key, *(source.names if source.in_obs else ())])
    if caller.normalized:
        check_matrix_key(source, bqn_key)
    counts, assembly = fit_only(
        caller,
        partial(method, **options),
        data,
        source,
        hashtags,
        batch_key,
        assume_filtered,
        thresholds,
        ambient,
        refiner,
        n_jobs,
    )
    params = {**options, "hashtags": hashtags, "batch_key": batch_key, "assume_filtered": assume_filtered}
    params |= {"thresholds": thresholds} if caller.cutoffs else {}
    params |= {"ambient": ambient} if caller.ambient else {}
    params |= {} if refiner is None else refiner.params
    record = {**assembly.tables(), "source": {"layer": source.layer, "obsm": source.obsm, "mod": source.mod}}
    result = Result(
        caller.name,
        params,
        counts.source.names,
        counts.cells,
        assembly.outcome,
        assembly.first,
        assembly.second,
        columns={} if assembly.confidence is None else {"confidence": assembly.confidence},
        posterior=assembly.posterior,
        record=record | ({"bqn_counts": bqn_key} if caller.normalized else {}),
    )
    write_result(data, key_added, result, home=source.holder)
    if assembly.normalized is not None:
        write_matrix(counts.source, bqn_key, assembly.normalized)
    return data if copy else None


def fit_only(
    caller: Caller,
    method: Callable[..., Calls],
    data: Data,
    source: Source,
    hashtags: Hashtags,
    batch_key: str | None,
    assume_filtered: bool,
    thresholds: PerHashtag,
    ambient: Any = None,
    refiner: Refiner | None = None,
    n_jobs: int | None = None,
) -> tuple[Counts, Assembly]:
    """Do all but the writing. Warnings are raised here, so that one turned into an error changes nothing either."""
    cells = source.holder.obs_names if refiner is None else all_cells(data)
    batches = Batches.of(data, batch_key, cells, source.holder)
    if isinstance(hashtags, Mapping) and len(hashtags) < len(batches.names):
        source = source.with_detected()
    counts = source.counts()
    _check_overlap(data, counts)
    counts = counts.for_cells(cells)
    lanes = split_lanes(counts, batches, hashtags, thresholds, ambient)
    refinements = {} if refiner is None else refiner.for_lanes(batches, counts.cells)
    assembly = _fit_lanes(
        caller, counts, lanes, make_tasks(caller, method, counts, lanes, assume_filtered, refinements), n_jobs
    )
    for note, names in assembly.notes.items():
        warn(note if batch_key is None else f"Lane {listing(names)}: {note}")
    if laneless := np.count_nonzero(batches.codes < 0):
        warn(f"{laneless:,} cells have no value in {batch_key!r}, so their calls are missing.")
    return counts, assembly


def _fit_lanes(
    caller: Caller, counts: Counts, lanes: list[LaneInput], tasks: Iterator[Task], n_jobs: int | None
) -> Assembly:
    """Fit every lane. One that fails costs only its own calls."""
    if not counts.values.any():
        raise InputError(
            f"No cell has any count of {listing(counts.source.names)}. Are these the right features and cells?"
        )
    assembly = Assembly(caller, counts.source.names, len(counts.cells))
    if len(lanes) == 1:
        assembly.add(lanes[0], fit_lane(next(tasks)))
        return assembly

    from joblib import Parallel, delayed
    from tqdm import tqdm

    outcomes = Parallel(n_jobs, prefer="threads", return_as="generator")(delayed(_try_lane)(task) for task in tasks)
    failures = []
    with tqdm(outcomes, caller.name, len(lanes), unit="lane", delay=1, disable=None, leave=False) as progress:
        for lane, outcome in zip(lanes, progress, strict=True):
            if isinstance(outcome, Fitted):
                assembly.add(lane, outcome)
            else:
                assembly.add_failure(lane, outcome)
                failures.append(outcome)
    if len(failures) == len(lanes):
        raise InputError(
            f"None of the {len(lanes)} lanes could be fitted. {lanes[0].name!r}: {failures[0]}"
        ) from failures[0]
    return assembly


def _try_lane(task: Task) -> Fitted | Exception:
    try:
        return fit_lane(task)
    except Exception as error:
        return error


def _check_overlap(data: Data, counts: Counts) -> None:
    """Catch modalities that spell barcodes differently, whose cells would all be `Negative`."""
    for name, part in modalities(data).items():
        positions = positions_in(counts.cells, part.obs_names)
        if positions is not None and np.count_nonzero(positions >= 0) < min(len(counts.cells), part.n_obs) / 10:
            warn(
                f"Hardly any barcode of {name!r} ({listing(part.obs_names[:2])}) is among those of the hashtags "
                f"({listing(counts.cells[:2])}). If they are the same cells, use hd.pp.match_barcodes first."
            )
