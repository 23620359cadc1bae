"""One lane, from raw counts to calls. This may run on another machine, so it takes and gives only arrays."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._callers import RECOMMENDED, Caller
from .._errors import InputError
from .._limits import MIN_CELLS
from .._methods.result import Calls
from .._methods.sole import call_sole_hashtag
from .._names import Outcome
from .._stats.background import Lane
from .._stats.doublets import why_implausible
from .._stats.screen import find_used
from .._stats.separation import SHALLOW, Separation, measure_separation
from .._types import Floats, Ints, Mask

_UNFILTERED_BARCODES = 50_000
_UNFILTERED_SHARE = 0.85
_FEW_SINGLETS = 0.6


@dataclass(frozen=True)
class Task:
    """One lane's input. The arrays beside `counts` have one entry per column."""

    caller: Caller
    method: Callable[..., Calls]
    counts: Ints
    columns: Ints
    """The lane's hashtags, sorted by name so that their order in the input cannot matter."""
    listed: Mask
    thresholds: Floats
    ambient: Floats | None
    assume_filtered: bool
    refine: Callable[[Calls], Calls] | None = None


@dataclass(frozen=True)
class Fitted:
    """One lane's calls for all its cells. Everything per hashtag refers to `columns`, the ones in use."""

    calls: Calls
    columns: Ints
    separation: Separation | None = None
    n_above: Floats | None = None
    """The number of cells above each cutoff."""


def fit_lane(task: Task) -> Fitted:
    """Set empty cells and unused hashtags aside, run the method on the rest, and put them back."""
    counts = _take(task.counts, task.columns)
    totals = np.einsum("ij->i", counts, dtype=np.int64)
    notes = [] if task.assume_filtered else _check_filtered(totals)
    unfiltered = bool(notes)
    rows, outcome = totals > 0, np.where(totals > 0, Outcome.UNSTAINED, Outcome.NO_COUNTS).astype(np.int8)
    if not rows.any():
        return Fitted(_nothing(outcome, "No cell has hashtag counts, so all are Negative."), task.columns[:0])
    if rows.sum() < MIN_CELLS:
        raise InputError(
            f"Only {rows.sum()} cells have hashtag counts: too few to fit, which takes at least {MIN_CELLS}. "
            "Call the whole lane before taking a subset, and check that cells are rows."
        )

    lane = Lane(counts if rows.all() else counts[rows])
    used = find_used(lane, task.listed[task.columns]) | ~np.isnan(task.thresholds[task.columns])
    used &= lane.histogram @ lane.values > 0
    if not used.any():
        return Fitted(_nothing(outcome, "No hashtag stands out from its background in any cell."), task.columns[:0])
    if not used.all():
        counts = _take(counts, np.flatnonzero(used))
        rows = counts.any(axis=1)
        lane = Lane(counts[rows])

    columns = task.columns[used]
    calls = _call(task, lane, columns)
    separation = measure_separation(lane, calls.first, calls.outcome == Outcome.SINGLET)
    depth = float(
        lane.quantile(lane.own_histogram(calls.first, np.ones(lane.n_cells, np.bool_)).sum(axis=0)[None], 0.5)[0]
    )
    notes += _doubts(task.caller, calls, depth)
    calls = replace(
        _spread(calls, rows, outcome),
        fit={"depth": depth, "unfiltered": unfiltered, **calls.fit},
        notes=(*notes, *calls.notes),
    )
    n_above = None if calls.cutoffs is None else (lane.histogram * (lane.values > calls.cutoffs[:, None])).sum(axis=1)
    return Fitted(task.refine(calls) if task.refine else calls, columns, separation, n_above)


def _take(counts: Ints, columns: Ints) -> Ints:
    return counts if np.array_equal(columns, np.arange(counts.shape[1])) else counts.take(columns, axis=1)


def _call(task: Task, lane: Lane, columns: Ints) -> Calls:
    if lane.n_hashtags == 1:
        return call_sole_hashtag(lane, task.thresholds[columns])
    inputs: dict[str, Any] = {"thresholds": task.thresholds[columns]} if task.caller.cutoffs else {}
    if task.caller.ambient:
        inputs["ambient"] = None if task.ambient is None else task.ambient[columns]
    return task.method(lane, **inputs)


def _check_filtered(totals: Ints) -> list[str]:
    """Compare the barcodes with the 500th largest, which is surely a cell."""
    if len(totals) < 500:
        return []
    empty = np.mean(totals < np.partition(totals, -500)[-500] / 10)
    if empty <= _UNFILTERED_SHARE:
        return []
    message = (
        f"This looks unfiltered: {empty:.0%} of the {len(totals):,} barcodes have hardly any counts, as empty "
        "droplets do. Keep only the cells, with cells= in hd.io.read_hashtags (--cells). If these are lanes of very "
        "different depth, give batch_key=. If they are all cells, pass assume_filtered=True (--assume-filtered)."
    )
    if len(totals) > _UNFILTERED_BARCODES:
        raise InputError(message)
    return [message]


def _doubts(caller: Caller, calls: Calls, depth: float) -> list[str]:
    n_cells = len(calls.outcome)
    n_singlets, n_doublets = (
        int(np.count_nonzero(calls.outcome == kind)) for kind in (Outcome.SINGLET, Outcome.DOUBLET)
    )
    doubts = []
    if depth < SHALLOW:
        doubts.append(
            f"The library is too shallow for sure calls: a cell's leading hashtag has a median of {depth:.0f} counts. "
            "Sequence the hashtag library deeper."
        )
    advice = "Look at hd.pl.report()." if caller.name == RECOMMENDED else f"Try hd.tl.{RECOMMENDED}."
    if reason := why_implausible(n_singlets, n_doublets, n_cells):
        doubts.append(f"The calls of {caller.name} are implausible: {reason}. {advice}")
    elif n_singlets < _FEW_SINGLETS * n_cells:
        doubts.append(f"{caller.name} calls only {n_singlets / n_cells:.0%} of the cells singlets. {advice}")
    return doubts


def _nothing(outcome: Ints, note: str) -> Calls:
    nobody, sure = np.full(len(outcome), -1), np.ones(len(outcome))
    return Calls(outcome, nobody, nobody, confidence=sure, posterior=np.outer(sure, [0, 1]), notes=(note,))


def _spread(calls: Calls, rows: Mask, outcome: Ints) -> Calls:
    """Put the cells that took no part back among the others, as sure negatives."""
    if rows.all():
        return calls

    def filled(values: Any, fill: Any) -> Any:
        if values is None:
            return None
        whole = np.empty((len(rows), *values.shape[1:]), values.dtype)
        whole[:], whole[rows] = fill, values
        return whole

    n_states = 0 if calls.posterior is None else calls.posterior.shape[1]
    return replace(
        calls,
        outcome=filled(calls.outcome, outcome),
        first=filled(calls.first, -1),
        second=filled(calls.second, -1),
        confidence=filled(calls.confidence, 1),
        posterior=filled(calls.posterior, np.arange(n_states) == n_states - 1),
        partners=filled(calls.partners, 1),
        normalized=filled(calls.normalized, 0),
    )
