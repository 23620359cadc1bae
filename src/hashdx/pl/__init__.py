"""Plots of stored results, and the report. They only read."""

from ._bff import normalization, parameter_scan, top_two
from ._composition import composition
from ._heatmap import crosstalk, heatmap
from ._report import report
from ._tables import agreement, hybrid
from ._thresholds import thresholds

__all__ = [
    "agreement",
    "composition",
    "crosstalk",
    "heatmap",
    "hybrid",
    "normalization",
    "parameter_scan",
    "report",
    "thresholds",
    "top_two",
]
