"""The user's options, checked and turned into one task per lane."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from .._callers import Caller
from .._data.containers import Batches
from .._data.counts import Counts
from .._data.features import Features
from .._errors import InputError, listing
from .._methods.result import Calls
from .._names import AMBIENT
from .._types import Floats, Hashtags, Ints, Mask, PerHashtag
from .lane import Task


class Refiner(Protocol):
    """A last step that improves each lane's calls with other evidence, and can also name cells without counts."""

    @property
    def params(self) -> Mapping[str, Any]:
        """The options to record."""

    def for_lanes(self, batches: Batches, cells: pd.Index) -> Mapping[str, Callable[[Calls], Calls]]:
        """Prepare the step for each lane that has such evidence."""


@dataclass(frozen=True)
class LaneInput:
    """Which cells and hashtags make up a lane, and what the user said about them."""

    name: str
    rows: Ints | slice
    present: Mask
    listed: Mask
    thresholds: Floats
    ambient: Floats | None


def split_lanes(
    counts: Counts, batches: Batches, hashtags: Hashtags, thresholds: PerHashtag, ambient: Any
) -> list[LaneInput]:
    """Check all the input of all lanes, before any is fitted."""
    source = counts.source
    features = Features(source.features.names[source.columns], source.features.ids[source.columns])
    if len(source.columns) < 2:
        raise InputError(
            f"There is only a single hashtag ({listing(source.names)}), and telling samples apart takes at least two. "
            "Give all the hashtags that were counted, also unused ones."
        )
    if ambient is None and source.are_variables and AMBIENT in source.holder.var.columns:
        ambient = source.var[AMBIENT].astype(np.float64)
    selections = batches.spread("hashtags", hashtags, isinstance(hashtags, Mapping))
    cutoffs = batches.spread("thresholds", thresholds, _is_by_lane(thresholds))
    profiles = batches.spread("ambient", ambient, _is_by_lane(ambient))

    lanes = []
    for name, rows in batches.rows().items():
        selection, selected = selections[name], np.zeros(len(source.columns), np.bool_)
        selected[slice(None) if selection is None else features.select(selection)] = True
        _check_barcodes(counts.cells if isinstance(rows, slice) else counts.cells[rows], name, batches)
        present = selected if counts.missing is None else _present(counts.missing[rows], selected, source.names)
        listed = present & (selection is not None and not isinstance(selection, re.Pattern))
        order = features.locate(selection) if listed.any() else np.arange(len(selected))
        manual, profile = (
            _per_hashtag(*given, features, order)
            for given in (("thresholds", cutoffs[name]), ("ambient", profiles[name]))
        )
        if profiles[name] is not None and (lacking := present & np.isnan(profile)).any():
            raise InputError(f"ambient has no value for {listing(features.names[lacking])}.")
        lanes.append(LaneInput(name, rows, present, listed, manual, None if profiles[name] is None else profile))
    return lanes


def make_tasks(
    caller: Caller,
    method: Callable[..., Calls],
    counts: Counts,
    lanes: list[LaneInput],
    assume_filtered: bool,
    refinements: Mapping[str, Callable[[Calls], Calls]],
) -> Iterator[Task]:
    """Cut each lane's counts out only when its turn comes."""
    by_name = np.argsort(counts.source.names, kind="stable")
    for lane in lanes:
        columns, refine = by_name[lane.present[by_name]], refinements.get(lane.name)
        trusted = assume_filtered or refine is not None
        yield Task(
            caller,
            method,
            counts.values[lane.rows],
            columns,
            lane.listed,
            lane.thresholds,
            lane.ambient,
            trusted,
            refine,
        )


def _is_by_lane(value: Any) -> bool:
    return isinstance(value, Mapping) and any(own is None or not np.isscalar(own) for own in value.values())


def _per_hashtag(option: str, value: Any, features: Features, order: Ints) -> Floats:
    """Read `{hashtag: number}`, a Series, or numbers in the user's `order` of hashtags. Those not given are NaN."""
    numbers = np.full(len(features.names), np.nan)
    if isinstance(value, Mapping | pd.Series):
        given = dict(value.items())
        numbers[features.locate(given)] = list(given.values())
    elif value is not None:
        if np.shape(value) != order.shape:
            raise InputError(
                f"{option} needs a value for each of {len(order)} hashtags, or a {{hashtag: value}} mapping."
            )
        numbers[order] = value
    if (numbers < 0).any() or np.isinf(numbers).any():
        raise InputError(f"{option} must be in raw counts, so finite and not negative.")
    return numbers


def _check_barcodes(cells: pd.Index, lane: str, batches: Batches) -> None:
    if cells.has_duplicates:
        repeated = listing(cells[cells.duplicated()], limit=3)
        if len(batches.names) > 1:
            raise InputError(f"Barcodes are repeated within the lane {lane!r}: {repeated}. Remove the copies.")
        raise InputError(f"Barcodes are repeated: {repeated}. If these are several lanes, give batch_key=.")


def _present(missing: Mask, selected: Mask, names: list[str]) -> Mask:
    """Allow a whole hashtag to be missing from a lane, and a whole row from a cell, but nothing in between."""
    missing = missing[~missing[:, selected].all(axis=1)]
    present = selected & ~missing.all(axis=0)
    if (scattered := present & missing.any(axis=0)).any():
        raise InputError(
            f"Some cells have missing values for {listing(np.array(names)[scattered])}. If these are lanes with "
            "different hashtags, give batch_key=. If a missing value means no counts, fill it with 0."
        )
    return present
