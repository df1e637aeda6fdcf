"""A result in words and tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

if TYPE_CHECKING:
    from longstab.results import Text

# The module whose `describe` puts each other kind of result into words.
_DESCRIBERS = {
    **{kind: f"longstab.evidence.{kind}" for kind in ("controls", "select_k", "external", "predictors", "study")},
    **dict.fromkeys(("compare_mclust", "compare_lme4"), "longstab.r"),
}


class Words:
    _ds: xr.Dataset

    def summary(self) -> Text:
        """A few lines in plain words on a result of any kind."""
        from longstab.results import Text, kind
        from longstab.results.fit_summary import fit_summary
        from longstab.results.summary import summary

        if kind(self._ds) in ("fit", "model"):
            return fit_summary(self._ds, self.parameters)
        if kind(self._ds) in _DESCRIBERS:
            return Text(import_module(_DESCRIBERS[kind(self._ds)]).describe(self._ds))
        return summary(self._ds)

    def recommended(self) -> xr.DataArray:
        """The labels of the one partition to report. Tables, estimates and plots use it unless told otherwise.

        Each step of the rule keeps the best of the partitions that are left:

        1. the one whose clusters you have named;
        2. those that carry weight, were fitted, and have no nearly empty cluster;
        3. those with a likelihood, and so with posteriors and standard errors;
        4. those with the best verdict, from "stable" down;
        5. those whose mean ARI with their clusterer's representations is within 0.1 of the highest;
        6. the first that was listed.

        Returns
        -------
        xarray.DataArray
            Over ``subject``, with the coordinate ``representation``, and ``clusterer`` if there are several.
            ``attrs["reason"]`` gives the step that decided.

        Examples
        --------
        >>> import longstab
        >>> panel = longstab.simulate.classes(separation=8, rng=0)
        >>> ds = longstab.stability(panel, id="id", time="time", y="y", k=2, n_boot=20, rng=0)
        >>> ds.longstab.recommended().representation.item()
        'ols'
        """
        from longstab.results import with_subjects
        from longstab.results.partition import recommended

        ds = with_subjects(self._ds)
        partition = recommended(ds)
        return ds["labels"].sel(partition.index).assign_attrs(reason=partition.reason)

    def name_clusters(
        self, names: Iterable[str] | Mapping[int, str], representation: str | None = None, clusterer: str | None = None
    ) -> xr.Dataset:
        """The result with names for its clusters, which then appear in every summary, table and plot.

        Slices, files, `extend`, `predict`, `longstab.external` and `longstab.predictors` keep them. In the Dataset,
        labels stay numbers, and the names are the coordinate ``cluster_name``.

        Parameters
        ----------
        names : list of str, or dict
            In the order of the clusters, or by their numbers.
        representation, clusterer : str, optional
            The partition that the names describe, by default the `recommended` one. It is the recommended one from
            then on. Another partition's clusters take the names of those that they overlap most.

        Examples
        --------
        >>> import longstab
        >>> visits = longstab.datasets.pbcseq()
        >>> model = longstab.fit(visits, id="id", time="years", y="log_bili", k=2, clusterer="growth", rng=0)
        >>> model.longstab.name_clusters(["low", "rising"]).longstab.curves([0])["cluster"].tolist()
        ['low', 'rising']
        """
        from longstab.results.names import with_names
        from longstab.results.partition import recommended

        return with_names(self._ds, names, recommended(self._ds, representation, clusterer).index)

    def subjects(self) -> pd.DataFrame:
        """A row for each subject, the least stable first.

        Returns
        -------
        pandas.DataFrame
            Indexed by id. ``status`` is "stable", "sampling-limited" or "flipping" (between representations), or
            else "nearly empty cluster" or "not evaluated". Then come the two terms, and for each representation
            the reference label and its frequency over replicates, which is not a posterior probability.
            For a result of `longstab.fit`: the ``label`` and each cluster's posterior, the least certain first.
        """
        from longstab.results import subjects

        return subjects(self._ds)

    def pairs(self, top: int | None = None, by: str = "total") -> pd.DataFrame:
        """A row for each pair of subjects, the least stable first, with a ``status`` as in `subjects`.

        Parameters
        ----------
        top : int, optional
            How many pairs. The default is all of them up to 1,000 subjects, and 10,000 pairs above. Above 5,000
            subjects they are sought among the 2,000 least stable and 2,000 others; the frame's caption says so.
        by : {"total", "sampling", "representation"}
            The term to rank by.
        """
        from longstab.results import pairs

        return pairs(self._ds, top, by)

    def table(self, measures: Any = None, *, by: Any = None, digits: int | None = 3) -> pd.DataFrame:
        """On a result of `longstab.study`: means over seeds, with a row for each cell.

        `longstab.evidence.study.table` describes the arguments.
        """
        from longstab.evidence.study import table

        return table(self._ds, measures, by=by, digits=digits)

    def checklist(
        self, controls: xr.Dataset | None = None, select_k: xr.Dataset | None = None, external: xr.Dataset | None = None
    ) -> Text:
        """What has been done and what is missing: claim, protocol, controls, representations, outside evidence.

        Parameters
        ----------
        controls, select_k, external : xarray.Dataset, optional
            The results of the functions of these names.
        """
        from longstab.results.reporting import checklist, given_evidence

        given = given_evidence(self._ds, controls=controls, select_k=select_k, external=external)
        return checklist(self._ds, {kind: result.longstab.summary() for kind, result in given.items()})

    def methods(
        self, controls: xr.Dataset | None = None, select_k: xr.Dataset | None = None, external: xr.Dataset | None = None
    ) -> Text:
        """A methods paragraph for a paper, with settings, versions and seed. It takes the arguments of `checklist`."""
        from longstab.results.reporting import given_evidence, methods

        return methods(self._ds, given_evidence(self._ds, controls=controls, select_k=select_k, external=external))
