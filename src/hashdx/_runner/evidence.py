"""Other evidence on the same cells, such as genotypes, lined up lane by lane."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any, TypeVar

import pandas as pd

from .._barcodes import match
from .._data.containers import Batches
from .._types import Ints

T = TypeVar("T")


def evidence_by_lane(
    option: str, given: Any, load: Callable[[Any], tuple[T, pd.Index]], batches: Batches, cells: pd.Index, *, what: str
) -> dict[str, tuple[T, Ints]]:
    """Load one table for all lanes or one for each, and give each lane its table and its cells' rows there, or -1."""
    rows = batches.rows()
    if not isinstance(given, Mapping):
        table, barcodes = load(given)
        positions = match(barcodes, cells, what=_named(what, given)).positions
        return {lane: (table, positions[own]) for lane, own in rows.items() if (positions[own] >= 0).any()}
    owns = batches.spread(option, given, by_lane=True)
    loaded = {lane: load(own) for lane, own in owns.items() if own is not None}
    return {
        lane: (table, match(barcodes, cells[rows[lane]], what=_named(f"{what} of lane {lane!r}", owns[lane])).positions)
        for lane, (table, barcodes) in loaded.items()
    }


def _named(what: str, given: Any) -> str:
    return f"{what} in {given}" if isinstance(given, str | PathLike) else what
