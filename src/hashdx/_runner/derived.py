"""What results that are made from other calls share with the callers' own."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._data.containers import Batches
from .._names import Outcome
from .._stats.crosstab import crosstab
from .._types import Ints


def tally(
    batches: Batches, names: Sequence[str], outcome: Ints, sample: Ints, listed: Sequence[str] = ()
) -> pd.DataFrame:
    """Make the `thresholds` table of a method that has no thresholds."""
    table = pd.MultiIndex.from_product([batches.names, names], names=["batch", "hashtag"]).to_frame(index=False)
    singlets = np.where(outcome == Outcome.SINGLET, sample, -1)
    n_positive = crosstab(batches.codes, singlets, (len(batches.names), len(names))).ravel()
    status = np.select([n_positive > 0, table["hashtag"].isin(listed)], ["ok", "failed"], "unused")
    return table.assign(threshold=np.nan, n_positive=n_positive, status=status.astype(object))
