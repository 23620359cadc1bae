"""Type aliases that the whole package shares."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from anndata import AnnData
    from mudata import MuData

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]

Data: TypeAlias = Union["AnnData", "MuData"]
FilePath: TypeAlias = str | PathLike[str]
Selection: TypeAlias = Sequence[str] | re.Pattern[str]
Hashtags: TypeAlias = Selection | Mapping[Any, Selection] | None
PerHashtag: TypeAlias = Mapping[str, float] | Mapping[Any, Mapping[str, float]] | None
