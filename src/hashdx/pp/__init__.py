"""Prepare, normalise and describe hashtag counts."""

from ._extract import extract_hashtags, match_barcodes
from ._normalize import bqn, normalize
from ._qc import calculate_qc_metrics

__all__ = ["bqn", "calculate_qc_metrics", "extract_hashtags", "match_barcodes", "normalize"]
