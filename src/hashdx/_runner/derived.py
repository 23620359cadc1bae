"""What results that are made from other calls share with the callers' own."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._data.containers import Batches
from .._names import Outcome
from .._types import Ints


def tally(
    batches: Batches, names: Sequence[str], outcome: Ints, sample: Ints, listed: Sequence[str] = ()
) -> pd.DataFrame:
    """Make the `thresholds` table of a method that has no thresholds."""
    singlet = (outcome == Outcome.SINGLET) & (batches.codes >= 0)
    cells = batches.codes[singlet].astype(np.int64) * len(names) + sample[singlet]
    table = pd.MultiIndex.from_product([batches.names, names], names=["batch", "hashtag"]).to_frame(index=False)
    n_positive = np.bincount(cells, minlength=len(table))
    status = np.select([n_positive > 0, table["hashtag"].isin(listed)], ["ok", "failed"], "unused")
    return table.assign(threshold=np.nan, n_positive=n_positive, status=status.astype(object))
