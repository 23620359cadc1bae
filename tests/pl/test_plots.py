import muon
import numpy as np
import pytest
import scanpy as sc
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from pools import plant

import hashdx as hd

PLOTS = [name for name in hd.pl.__all__ if name != "report"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def with_results(adata, **options):
    hd.tl.demux(adata, **options)
    hd.tl.bff_cluster(adata, **options)
    hd.tl.hybrid(adata, genotypes="truth", clusters="shared")
    return adata


POOLS = {
    "two": lambda: with_results(plant(shares=[1, 1], names=["$a_b$", "_x"], doublets=0.1)),
    "many": lambda: with_results(hd.datasets.simulate(3000, 30)),
    "lanes": lambda: with_results(hd.datasets.simulate(1500, 3, n_lanes=2, n_genes=5), batch_key="lane"),
    "singlets only": lambda: (a := with_results(hd.datasets.simulate(1500, 3)))[a.obs["demux"] == "HTO_2"].copy(),
}


@pytest.mark.parametrize("pool", POOLS)
def test_every_plot_renders(pool):
    data = POOLS[pool]()
    for name in PLOTS if pool != "singlets only" else set(PLOTS) - {"parameter_scan"}:
        axes = np.ravel(getattr(hd.pl, name)(data, show=False))
        axes[0].figure.canvas.draw()
        assert all(isinstance(ax, Axes) and ax.has_data() for ax in axes), name


def test_the_cutoff_is_drawn_between_the_right_counts(adata):
    hd.tl.bff_raw(adata, thresholds={"HTO_2": 98})
    ax = hd.pl.thresholds(adata, hashtags=["HTO_2"], ax=pyplot.subplots()[1])
    assert (ax.get_title(), ax.lines[-1].get_xdata()[0]) == ("HTO_2 (manual)", 2)


def test_bars_have_the_counts_and_colours_of_the_result(adata):
    hd.tl.demux(adata)
    bars = hd.pl.composition(adata).patches
    assert [bar.get_height() for bar in bars] == adata.obs["demux"].value_counts(sort=False).tolist()
    assert [to_hex(bar.get_facecolor()) for bar in bars] == adata.uns["demux_colors"]


def test_crosstalk_shows_a_planted_leak():
    adata = plant(shares=[1] * 5)
    adata.X[:, 3] += adata.X[:, 1] // 10
    image = hd.pl.crosstalk(hd.tl.demux(adata, copy=True)).images[0].get_array()
    assert np.argwhere(image.filled(0) > 1).tolist() == [[1, 3]]


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning", "ignore::PendingDeprecationWarning")
def test_scanpy_and_muon_pick_up_the_colours():
    mdata = hd.datasets.simulate(1500, 3, n_genes=5)
    mdata["rna"].obsm["X_umap"] = np.random.default_rng(0).random((1500, 2))
    hd.tl.demux(mdata)
    expected = set(mdata.uns["demux_colors"])
    for ax in (
        sc.pl.umap(mdata["rna"], color="demux", show=False),
        muon.pl.embedding(mdata, "rna:umap", color="demux", show=False),
    ):
        assert {to_hex(color) for color in ax.collections[0].get_facecolors()} == expected


def test_an_unknown_lane(lanes):
    with pytest.raises(hd.InputError, match="'lane1', 'lane2'"):
        hd.pl.heatmap(hd.tl.demux(lanes, batch_key="lane", copy=True), batch="lane9")
