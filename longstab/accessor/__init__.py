"""`.longstab` on results and on pandas frames. Each method imports what it calls, so that importing this is quick."""

from __future__ import annotations

import xarray as xr

from longstab.accessor.figures import Figures
from longstab.accessor.frame import FrameAccessor
from longstab.accessor.runs import Runs
from longstab.accessor.subjects import Subjects
from longstab.accessor.words import Words

__all__ = ["FrameAccessor", "ResultAccessor"]


@xr.register_dataset_accessor("longstab")
class ResultAccessor(Words, Subjects, Runs, Figures):
    """``ds.longstab``: read, slice, extend, plot and save a result.

    On a result that was sliced along representation, subject or replicate, every method describes the slice.

    Examples
    --------
    >>> import longstab
    >>> chicks = longstab.datasets.chickweight()
    >>> ds = longstab.stability(chicks, id="chick", time="day", y="weight", k=2, n_boot=20, rng=0)
    >>> print(ds.longstab.summary())  # doctest: +ELLIPSIS
    50 subjects, k = 2; ...
    >>> len(ds.longstab.subjects()), len(ds.longstab.pairs())
    (50, 1225)
    >>> ds.longstab.select(representations="ols").mean_representation_variance.item()
    0.0
    """

    def __init__(self, ds: xr.Dataset) -> None:
        self._ds = ds
