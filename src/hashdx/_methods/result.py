"""What every method returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._types import Floats, Ints, Mask


@dataclass(frozen=True)
class Calls:
    """The calls of one lane. Hashtags are column numbers, and a singlet belongs to `first`."""

    outcome: Ints
    first: Ints
    second: Ints
    confidence: Floats | None = None
    posterior: Floats | None = None
    """Cells x (hashtags, doublet, negative)."""
    partners: Floats | None = None
    """Cells x hashtags: a doublet is the pair (i, j) in proportion to partners[i] * partners[j]."""
    normalized: Floats | None = None
    cutoffs: Floats | None = None
    """In raw counts. A count above its cutoff is positive."""
    rescued: Mask | None = None
    fit: Mapping[str, float] = field(default_factory=dict)
    """Figures that describe the lane's fit."""
    rows: tuple[Mapping[str, Any], ...] = ()
    """A table of the method's own."""
    notes: tuple[str, ...] = ()
    """Warnings, which travel as data because a lane may be fitted on another machine."""
