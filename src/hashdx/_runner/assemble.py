"""The lanes' calls, gathered into one result."""

from typing import Any

import numpy as np
import pandas as pd

from .._callers import Caller
from .._data.write import table
from .._errors import listing
from .._methods.result import Calls
from .._names import Outcome
from .._stats.separation import WEAK
from .._types import Floats, Ints
from .inputs import LaneInput
from .lane import Fitted

_STRAY_CELLS = 2
_MEASURES = ("signal", "background", "separation")


class Assembly:
    """Arrays over all cells and hashtags, filled in as the lanes finish."""

    def __init__(self, caller: Caller, names: list[str], n_cells: int) -> None:
        self.caller, self.names = caller, names
        self.outcome = np.full(n_cells, Outcome.MISSING, np.int8)
        self.first, self.second = np.full((2, n_cells), -1, np.int16)
        self.confidence = np.full(n_cells, np.nan) if caller.confidence else None
        self.posterior = np.full((n_cells, len(names) + 2), np.nan, np.float32) if caller.posterior else None
        self.normalized = np.zeros((n_cells, len(names)), np.float32) if caller.normalized else None
        self.notes: dict[str, list[str]] = {}
        self.rows: list[dict[str, Any]] = []
        self._fits: list[dict[str, Any]] = []
        self._hashtags: list[dict[str, Any]] = []

    def add(self, lane: LaneInput, fitted: Fitted) -> None:
        """Take in a lane's calls."""
        calls, columns, rows, n_tags = fitted.calls, fitted.columns, lane.rows, len(self.names)
        column_of = np.append(columns, -1)
        self.outcome[rows], self.first[rows], self.second[rows] = (
            calls.outcome,
            column_of[calls.first],
            column_of[calls.second],
        )
        if self.confidence is not None:
            self.confidence[rows] = calls.confidence
        if self.posterior is not None and calls.posterior is not None:
            self.posterior[rows] = _widen(calls.posterior, np.append(columns, [n_tags, n_tags + 1]), n_tags + 2)
        if self.normalized is not None and calls.normalized is not None:
            self.normalized[rows] = _widen(calls.normalized, columns, n_tags)

        self.rows += [{"batch": lane.name, **row} for row in calls.rows]
        singlets, held_back = self._count_cells(lane, calls)
        hashtags = self._describe(lane, fitted, singlets, held_back)
        notes = list(calls.notes)
        if (thinned := np.array(self.names)[held_back > singlets]).size:
            notes.append(
                f"Most cells of {listing(thinned)} are not sure enough for the limit that you set, and are Negative."
            )
        if len(columns) and (failed := np.array(self.names)[hashtags["status"] == "failed"]).size:
            notes.append(
                f"Few or no cells were called for {listing(failed)}: the stain failed, or the sample is not in this "
                "lane."
            )
        self._hashtags.append(hashtags)
        self._finish(lane, notes, {"fitted": True, **calls.fit})

    def add_failure(self, lane: LaneInput, error: Exception) -> None:
        """Leave a lane's calls missing."""
        self._finish(lane, [f"It could not be fitted, so its calls are missing. {error}"], {"fitted": False})

    def tables(self) -> dict[str, pd.DataFrame]:
        """Give the tables of `uns[key]`."""
        columns = {name: np.concatenate([lane[name] for lane in self._hashtags]) for name in self._hashtags[0]}
        return {
            "thresholds": pd.DataFrame({name: values for name, values in columns.items() if name not in _MEASURES}),
            "separation": pd.DataFrame({name: columns[name] for name in ("batch", "hashtag", *_MEASURES)}),
            "fit": table(self._fits),
        }

    def _finish(self, lane: LaneInput, notes: list[str], fit: dict[str, Any]) -> None:
        self._fits.append(
            {"batch": lane.name, "n_cells": len(self.outcome[lane.rows]), **fit, "notes": "\n".join(notes)}
        )
        for note in notes:
            self.notes.setdefault(note, []).append(lane.name)

    def _count_cells(self, lane: LaneInput, calls: Calls) -> tuple[Ints, Ints]:
        """Count each hashtag's singlets, and its probable cells that a stricter limit held back."""
        first, held = self.first[lane.rows], np.flatnonzero(calls.outcome == Outcome.AMBIGUOUS)
        held = held[:0] if calls.posterior is None else held[(calls.posterior[held, :-2] > 0.5).any(axis=1)]
        singlets = np.bincount(first[calls.outcome == Outcome.SINGLET], minlength=len(self.names))
        return singlets, np.bincount(first[held], minlength=len(self.names))

    def _describe(self, lane: LaneInput, fitted: Fitted, singlets: Ints, held_back: Ints) -> dict[str, Any]:
        calls, n_tags = fitted.calls, len(self.names)

        def widened(values: Any) -> Floats:
            whole = np.full(n_tags, np.nan)
            whole[fitted.columns] = np.nan if values is None else values
            return whole

        first, second = self.first[lane.rows], self.second[lane.rows]
        # A stray cell or two must not hide a failed stain.
        found = singlets + held_back
        lacking = found <= min(_STRAY_CELLS, found.sum() / max(np.count_nonzero(found), 1) / 100)
        doublet = calls.outcome == Outcome.DOUBLET
        in_doublets = np.bincount(np.append(first[doublet], second[doublet]), minlength=n_tags)
        measures = {name: widened(getattr(fitted.separation, name, None)) for name in _MEASURES}
        by_cutoff = self.caller.cutoffs and fitted.n_above is not None
        status = np.select(
            [
                lacking & lane.listed,
                np.isnan(widened(1)),
                ~np.isnan(lane.thresholds),
                found == 0,
                widened(calls.rescued) == 1,
                measures["separation"] < WEAK,
            ],
            ["failed", "unused", "manual", "failed", "rescued", "weak"],
            default="ok",
        )
        return {
            "batch": np.full(n_tags, lane.name, object),
            "hashtag": np.array(self.names, object),
            "threshold": widened(calls.cutoffs if by_cutoff else None),
            "n_positive": np.nan_to_num(widened(fitted.n_above)).astype(np.int64)
            if by_cutoff
            else singlets + in_doublets,
            "status": status.astype(object),
            **measures,
        }


def _widen(values: Floats, columns: Ints, width: int) -> Floats:
    if np.array_equal(columns, np.arange(width)):
        return values
    whole = np.zeros((len(values), width), np.float32)
    whole[:, columns] = values
    return whole
