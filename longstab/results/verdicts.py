"""A word on how well each representation's partition repeats."""

from __future__ import annotations

import numpy as np
import pandas as pd
import xarray as xr

from longstab import parameters
from longstab._typing import Floats
from longstab.results.kinds import settings_of
from longstab.statistics.diagnostics import FAIRLY_STABLE

# From the mean Jaccard index of the weakest cluster.
VERDICTS = ((0.85, "stable"), (FAIRLY_STABLE, "fairly stable"), (0.6, "doubtful"), (0.0, "unstable"))
FAILED, NEARLY_EMPTY, TOO_FEW = "fit failed", "nearly empty cluster", "too few replicates"
REPEATABLE = "stable", "fairly stable"
NOT_JUDGED = "not judged"
# No representation is called stable on fewer replicates.
FEWEST_REPLICATES = 10


def is_given(ds: xr.Dataset) -> bool:
    """Whether the partition was made elsewhere. Replicates then give it support, and say nothing of its stability."""
    return settings_of(ds).given_labels is not None


def overlap(jaccard: float, digits: int = 2) -> float:
    """An index to be shown with so many decimals: it is never rounded up to the level of a better verdict."""
    step = 10.0**-digits
    return next((level - step for level, _ in VERDICTS if level - step < jaccard < level), jaccard)


def weakest_jaccard(ds: xr.Dataset) -> Floats:
    """Each representation's lowest mean Jaccard index over its clusters."""
    return np.array([pd.DataFrame(each).mean().min() for each in ds["jaccard"].values])


def verdicts(ds: xr.Dataset) -> list[str]:
    """For each representation of one clusterer."""
    if is_given(ds):
        return [NOT_JUDGED] * ds.sizes["representation"]
    words = []
    for m, jaccard in enumerate(weakest_jaccard(ds)):
        if ds["reference_status"].values[m] == parameters.FAILED:
            words.append(FAILED)
        elif ds["nearly_empty"].values[m].any():
            words.append(NEARLY_EMPTY)
        elif ds.sizes["replicate"] < FEWEST_REPLICATES or np.isnan(jaccard):
            words.append(TOO_FEW)
        else:
            words.append(next(word for level, word in VERDICTS if jaccard >= level))
    return words
