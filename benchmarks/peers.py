"""Other tools, run on the same input. Each gives its calls and the seconds that its fit took."""

import contextlib
import io
import shutil
import subprocess
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from anndata import AnnData

Peer = Callable[[AnnData], tuple[np.ndarray, float]]

_R_FRAME = """
files <- commandArgs(TRUE); suppressMessages(library({package}))
counts <- t(as.matrix(read.csv(files[1], row.names = 1)))
{setup}
cat(system.time({{ {fit} }})[["elapsed"]]); writeLines(as.character(calls), files[2])
"""
_R_PEERS = {
    "Seurat HTODemux": {
        "package": "Seurat",
        "setup": 'cells <- CreateSeuratObject(counts, assay = "HTO")',
        "fit": 'cells <- NormalizeData(cells, normalization.method = "CLR", verbose = FALSE);'
        "calls <- HTODemux(cells, verbose = FALSE)$hash.ID",
    },
    "DropletUtils hashedDrops": {
        "package": "DropletUtils",
        "setup": "",
        "fit": "fit <- hashedDrops(counts);"
        'calls <- ifelse(fit$Confident, rownames(counts)[fit$Best], ifelse(fit$Doublet, "Doublet", "Negative"))',
    },
}


def hashtag_peers() -> dict[str, Peer]:
    """Give the hashtag callers that are installed."""
    peers: dict[str, Peer] = {"scanpy HashSolo": hashsolo}
    for name, parts in _R_PEERS.items() if shutil.which("Rscript") else ():
        if (
            subprocess.run(["Rscript", "-e", f"find.package('{parts['package']}')"], capture_output=True).returncode
            == 0
        ):
            peers[name] = lambda adata, parts=parts: _in_r(_R_FRAME.format(**parts), adata)
    return peers


def hashsolo(adata: AnnData) -> tuple[np.ndarray, float]:
    """Run scanpy's HashSolo."""
    import scanpy.external as sce

    scratch, start = AnnData(obs=adata.to_df()), time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        sce.pp.hashsolo(scratch, list(adata.var_names))
    return scratch.obs["Classification"].to_numpy(object), time.perf_counter() - start


def _in_r(script: str, adata: AnnData) -> tuple[np.ndarray, float]:
    # R and Seurat both rewrite unusual names.
    plain = {f"tag{i}": name for i, name in enumerate(adata.var_names)}
    with TemporaryDirectory() as folder:
        counts, calls, source = (Path(folder, name) for name in ("counts.csv", "calls.txt", "peer.R"))
        adata.to_df().set_axis(list(plain), axis=1).to_csv(counts)
        source.write_text(script)
        elapsed = subprocess.run(["Rscript", source, counts, calls], capture_output=True, check=True).stdout
        return pd.Series(calls.read_text().split()).replace(plain).to_numpy(object), float(elapsed)


def has_vireo() -> bool:
    """Tell whether vireoSNP is installed."""
    return find_spec("vireoSNP") is not None


def vireo(alleles: AnnData, n_donors: int) -> tuple[np.ndarray, float]:
    """Run vireo as its command line does by default, on one core, and call by its rules."""
    from vireoSNP import vireo_wrap

    alt, depth = (alleles.layers[name].T.tocsc() for name in ("alt", "depth"))
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        fit = vireo_wrap(alt, depth, n_donor=n_donors, n_init=50, random_seed=0, nproc=1)
    elapsed = time.perf_counter() - start
    calls = np.where(fit["ID_prob"].max(axis=1) < 0.9, "Negative", fit["ID_prob"].argmax(axis=1).astype(str))
    calls = np.where(fit["doublet_prob"].max(axis=1) >= 0.9, "Doublet", calls)
    return np.where(depth.getnnz(axis=0) < 10, "Negative", calls), elapsed
