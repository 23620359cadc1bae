import anndata as ad
import pandas as pd
import pytest
import scanpy.external as sce

import hashdx as hd


def votes(*rows):
    """Some cells to look at, then many on which three callers agree."""
    table = pd.DataFrame([*rows, *([[name] * 3 for name in "AB"] * 20)], columns=list("xyz"))
    return ad.AnnData(obs=table.rename(index=str))


@pytest.mark.parametrize(
    ("row", "majority", "unanimous", "share"),
    [
        (["A", "Negative", "Negative"], "A", "A", 1),
        (["A", "A", "B"], "A", "Negative", 2 / 3),
        (["A", "Doublet", "Multiplet"], "Doublet", "Negative", 2 / 3),
        (["A", "B", None], "Negative", "Negative", 1 / 2),
        (["Negative"] * 3, "Negative", "Negative", 0),
    ],
)
def test_rules(row, majority, unanimous, share):
    for rule, expected in (("majority", majority), ("unanimous", unanimous)):
        cell = hd.tl.consensus(votes(row), keys=list("xyz"), rule=rule, copy=True).obs.iloc[0]
        assert (cell["consensus"], cell["consensus_votes"]) == (expected, pytest.approx(share))
        assert (cell["consensus_reason"] == "discordant") == (expected == "Negative" and share > 0)


@pytest.mark.parametrize(("bad", "message"), [(["Doublet", "Doublet"], "singlets"), (["B", "A"], "disagrees")])
def test_a_bad_caller_is_dropped(bad, message):
    adata = votes()
    adata.obs["z"] = bad * 20
    with pytest.warns(hd.HashdxWarning, match=f"'z' was left out.*{message}"):
        hd.tl.consensus(adata, keys=list("xyz"), rule="unanimous")
    assert list(adata.obs["consensus"]) == list(adata.obs["x"])


@pytest.mark.parametrize(
    ("other", "message"), [(["a", "b"], "same names"), (["Singlet", "Doublet"], "only which cells")]
)
def test_columns_that_cannot_vote_together(other, message):
    adata = votes()
    adata.obs["z"] = other * 20
    with pytest.raises(hd.InputError, match=message):
        hd.tl.consensus(adata, keys=list("xyz"))


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning", "ignore::RuntimeWarning")
def test_with_hashsolo(adata):
    scratch = ad.AnnData(obs=adata.to_df())
    sce.pp.hashsolo(scratch, list(adata.var_names))
    adata.obs["hashsolo"] = scratch.obs["Classification"]
    hd.tl.demux(adata)
    hd.tl.bff_raw(adata)
    hd.tl.consensus(adata, keys=["demux", "bff_raw", "hashsolo"])
    assert hd.metrics.score(adata.obs["consensus"], adata.obs["truth"]).f > 0.97
    assert adata.uns["consensus_colors"] == adata.uns["demux_colors"]
    assert adata.obs["consensus_second"].notna().all()
