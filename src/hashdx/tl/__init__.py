"""Callers, and tools that combine their calls."""

from ._bff import bff_cluster, bff_parameter_scan, bff_raw
from ._classic import demuxem, gmm_demux, hashed_drops, htodemux, multiseq
from ._consensus import consensus
from ._demux import demux
from ._genotype_clusters import genotype_clusters
from ._htoreader import htoreader
from ._hybrid import hybrid
from ._samples import assign_samples

__all__ = [
    "assign_samples",
    "bff_cluster",
    "bff_parameter_scan",
    "bff_raw",
    "consensus",
    "demux",
    "demuxem",
    "genotype_clusters",
    "gmm_demux",
    "hashed_drops",
    "htodemux",
    "htoreader",
    "hybrid",
    "multiseq",
]
