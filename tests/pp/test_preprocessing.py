import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hashdx as hd


def quantile_normalized(counts):
    target = np.sort(counts, axis=0).mean(axis=1)
    return np.interp(stats.rankdata(counts, axis=0) - 1, np.arange(len(counts)), target)


@pytest.mark.parametrize(
    ("method", "formula"),
    [
        ("log1p", np.log1p),
        ("clr", lambda x: np.log1p(x / np.exp(np.log1p(x).mean(axis=0)))),
        ("log2center", lambda x: np.log2(x.clip(1)) - np.log2(x.clip(1)).mean(axis=0)),
        ("quantile", quantile_normalized),
    ],
)
def test_normalisations_follow_their_formulas(method, formula, adata):
    hd.pp.normalize(adata, method=method)
    np.testing.assert_allclose(adata.layers[method], formula(adata.X), rtol=1e-5, atol=1e-5)


def test_bqn_gives_all_hashtags_one_background_and_one_signal(adata):
    hd.pp.bqn(adata, thresholds=dict.fromkeys(adata.var_names, 60))
    for side in (adata.X > 60, adata.X <= 60):
        raw, normalized = (
            np.nanmedian(np.where(side, values, np.nan), axis=0) for values in (adata.X, adata.layers["bqn"])
        )
        assert np.ptp(normalized) < np.ptp(raw) / 5


def test_counts_are_never_overwritten(adata):
    adata.layers["clr"] = adata.X
    with pytest.raises(hd.InputError, match="overwritten"):
        hd.pp.normalize(adata, layer="clr")


def test_extract_can_take_the_hashtags_out(adata):
    var = pd.DataFrame({"feature_types": ["Gene Expression"] * 2 + ["Multiplexing Capture"] * 5}, ["g", "h", *"abcde"])
    wide = ad.AnnData(np.hstack([np.ones((1500, 2)), adata.X]), adata.obs, var)
    hto = hd.pp.extract_hashtags(wide, remove=True)
    assert (list(wide.var_names), list(hto.var_names), list(hto.obs)) == (["g", "h"], list("abcde"), list(adata.obs))
    np.testing.assert_array_equal(hto.X, adata.X)


def test_qc_metrics(adata):
    adata.X[:2] = [[79, 19, 2, 0, 0], [0] * 5]
    adata.obs["unmapped"], adata.layers["reads"] = 25, adata.X * 4
    hd.pp.calculate_qc_metrics(adata)
    cell = adata.obs.filter(like="hashtag_").rename(columns=lambda name: name.removeprefix("hashtag_")).iloc[0]
    expected = {
        "total": 100,
        "first_share": 0.79,
        "second_share": 0.19,
        "ratio": 4,
        "unmapped_share": 0.2,
        "saturation": 0.75,
    }
    assert cell.to_dict() == pytest.approx(expected)
    assert (adata.var["hashtag_separation"] > 5).all()
    assert (adata.var["hashtag_signal"] > 10 * adata.var["hashtag_background"]).all()


def test_other_features_values_in_a_layer_are_not_overwritten(adata):
    hd.pp.normalize(adata)
    hd.pp.normalize(adata)
    with pytest.raises(hd.InputError, match="other features' values"):
        hd.pp.normalize(adata, hashtags=["HTO_1", "HTO_2"])
