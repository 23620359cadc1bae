import pandas as pd
import pytest
from pools import plant

import hashdx as hd


def test_calls_round_trip(adata, tmp_path):
    hd.tl.demux(adata)
    hd.io.write_calls(adata, tmp_path / "calls.tsv")
    hd.io.write_calls(adata, tmp_path / "calls.csv", key="demux")
    assert list(pd.read_csv(tmp_path / "calls.tsv", sep="\t")) == ["barcode", *adata.obs]
    table = pd.read_csv(tmp_path / "calls.csv", index_col=0)
    assert (table["demux"].to_dict(), "truth" in table) == (adata.obs["demux"].to_dict(), False)


def test_formulas_stay_text(tmp_path):
    adata = hd.tl.demux(plant(names=["=1+1", "+IFN", "@a", "b-c"]), copy=True)
    hd.io.write_calls(adata, tmp_path / "calls.csv")
    assert set(pd.read_csv(tmp_path / "calls.csv")["demux"]) == {"'=1+1", "'+IFN", "'@a", "b-c"}


def test_a_failed_write_leaves_the_old_file_alone(adata, tmp_path, monkeypatch):
    def fill_the_disk(self, path, **options):
        path.write_text("half")
        raise OSError("No space left")

    (tmp_path / "calls.tsv").write_text("old")
    monkeypatch.setattr(pd.DataFrame, "to_csv", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        hd.io.write_calls(adata, tmp_path / "calls.tsv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_cellranger_assignment(tmp_path):
    adata = hd.datasets.simulate(3000, 3, signal=60, doublet_rate=0.1)
    adata.var["gene_ids"] = ["CMO301", "CMO302", "CMO303"]
    hd.tl.demux(adata, min_confidence=0.8)
    hd.io.write_cellranger_assignment(adata, tmp_path / "assignment.csv")
    table = pd.read_csv(tmp_path / "assignment.csv")
    assert (list(table), list(table["Barcode"])) == (["Barcode", "Assignment"], list(adata.obs_names))
    outcome = adata.obs["demux_reason"].astype(object).fillna(adata.obs["demux"].astype(object))
    words = {"Doublet": "Multiplet", "unstained": "Blank", "ambiguous": "Unassigned"} | adata.var["gene_ids"].to_dict()
    assert set(zip(outcome, table["Assignment"], strict=True)) == set(words.items())


def test_what_cellranger_would_refuse_is_refused(lanes, tmp_path):
    hd.tl.demux(lanes)
    with pytest.raises(hd.InputError, match="one lane at a time"):
        hd.io.write_cellranger_assignment(lanes, tmp_path / "assignment.csv")
    with pytest.raises(hd.InputError, match="'a b'"):
        hd.io.write_cellranger_assignment(
            hd.tl.demux(plant(names=["a b", *"cde"]), copy=True), tmp_path / "assignment.csv"
        )
    assert not list(tmp_path.iterdir())
