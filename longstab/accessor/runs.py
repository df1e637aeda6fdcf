"""Slice, apply, extend and store a run."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

import xarray as xr

from longstab._checks import check_choice

if TYPE_CHECKING:
    from pathlib import Path


class Runs:
    _ds: xr.Dataset

    def select(self, representations: Any = None, subjects: Any = None, clusterers: Any = None) -> xr.Dataset:
        """The result for some representations, subjects or clusterers, from the labels. Nothing is refitted.

        Parameters
        ----------
        representations : str or list of str, optional
            Their weights are shared out again.
        subjects : list of ids or boolean mask, optional
            Means then run over the pairs among them.
        clusterers : str or list of str, optional
            With one, the result has the shape of a run with that clusterer alone.
        """
        from longstab.results import select

        return select(self._ds, representations, subjects, clusterers)

    def consensus(self) -> xr.DataArray:
        """One partition of the subjects that fits the co-clustering of all replicates and methods."""
        from longstab.results import consensus

        return consensus(self._ds)

    def predict(
        self,
        new_data: Any,
        *,
        use_event: bool = False,
        check: bool = True,
        representations: Any = None,
        clusterer: Any = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        **columns: Any,
    ) -> xr.Dataset:
        """New subjects' ``labels`` and ``model_posterior``; with replicates, ``label_frequency`` and ``ambiguous``.

        The result holds its fits' parameters, so this is one assignment. Only outside estimators are fitted again.

        Parameters
        ----------
        new_data : DataFrame or array
            In the form of the data that were fitted.
        use_event : bool, default False
            Under ``GrowthMixture(event=)``, let the new subjects' events and times at risk count towards their classes.
            Otherwise those columns are not read, since they would show the model each subject's future.
        check : bool, default True
            Refuse five or more subjects whose times, values or covariates are plainly unlike the fitted ones, as if in
            other units. Either way, ``fits_no_class`` flags each subject that no class describes.
        representations : dict, optional
            By name, any objects of your own classes that the run used. A result cannot build those again.
        clusterer : object, optional
            The same, for the clusterer. For several, the list that the run was given, or a dict by name. A name
            alone asks for that clusterer's labels only.
        n_jobs, progress
            As for `longstab.stability`.
        **columns
            ``id``, ``time`` and ``y``, where their names differ from those in the fitted data, and ``na_values``,
            where the codes for a missing outcome do.
        """
        from longstab.api import predict
        from longstab.results.names import named_like
        from longstab.results.partition import recommended

        ds = self._ds
        if isinstance(clusterer, str) and "clusterer" in ds.dims:
            check_choice("clusterer", clusterer, ds["clusterer"].values.tolist())
            ds, clusterer = ds.sel(clusterer=clusterer), None
        own = {"representations": representations, "clusterer": clusterer}
        predicted = predict(
            ds, new_data, use_event=use_event, check=check, n_jobs=n_jobs, progress=progress, **own, **columns
        )
        return named_like(predicted, ds).assign_attrs(recommended=json.dumps(recommended(ds).index))

    def extend(
        self,
        n_boot: int,
        n_jobs: int | None = None,
        progress: bool | None = None,
        *,
        representations: Any = None,
        clusterer: Any = None,
    ) -> xr.Dataset:
        """A result with ``n_boot`` more replicates, as if they had been run at first. The rest is as in `predict`."""
        from longstab.api import extend
        from longstab.results.names import named_like

        own = {"representations": representations, "clusterer": clusterer}
        return named_like(extend(self._ds, n_boot, n_jobs=n_jobs, progress=progress, **own), self._ds)

    def save(self, path: str | os.PathLike[str], *, data: bool = True) -> None:
        """Write a result of any kind to a compressed netCDF file, which `longstab.load` reads.

        Parameters
        ----------
        path : str or path
        data : bool, default True
            With False, a result of `longstab.fit` or `longstab.stability` is saved without any subject's id, values or
            label. What is left gives `summary`, `parameters`, `curves`, `predict` and `plot_classes`.
        """
        from longstab.api import without_data
        from longstab.results import save

        save(self._ds if data else without_data(self._ds), path)

    def to_r(self, folder: str | os.PathLike[str], **options: Any) -> Path:
        """Write features, draws, labels and a script with which R repeats the analysis. See `longstab.r.to_r`."""
        from longstab.r import to_r

        return to_r(self._ds, folder, **options)
