"""Only the hashtag columns are loaded."""

import tracemalloc

import anndata as ad
import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from pools import accuracy, plant
from scipy import sparse

import hashdx as hd


def wide_var(adata, n_genes):
    return pd.DataFrame(index=[*(f"gene{i}" for i in range(n_genes)), *adata.var_names])


def test_other_dask_chunks_are_never_computed():
    adata = plant()
    genes = da.from_delayed(dask.delayed(lambda: 1 / 0)(), (adata.n_obs, 500), adata.X.dtype)
    wide = ad.AnnData(da.hstack([genes, da.from_array(adata.X)]), adata.obs, wide_var(adata, 500))
    hd.tl.demux(wide)
    assert accuracy(wide.obs["demux"], adata) == 1


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize(
    "open_file", [lambda path: ad.read_h5ad(path, backed="r"), ad.experimental.read_lazy, hd.io.read_hashtags]
)
def test_a_stored_object_takes_a_fraction_of_its_size(convert, open_file, tmp_path):
    adata = plant(20_000)
    matrix = np.hstack([np.ones((adata.n_obs, 1000), np.float32), adata.X.astype(np.float32)])
    ad.AnnData(convert(matrix), adata.obs, wide_var(adata, 1000)).write_h5ad(tmp_path / "wide.h5ad")
    hd.tl.bff_raw(open_file(tmp_path / "wide.h5ad"))  # imports and compilation are not the data's memory
    tracemalloc.start()
    with dask.config.set(scheduler="synchronous"):
        data = open_file(tmp_path / "wide.h5ad")
        hd.tl.bff_raw(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 2
    assert accuracy(data.obs["bff_raw"], adata) > 0.999
