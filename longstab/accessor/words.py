"""A result in words and tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

if TYPE_CHECKING:
    from longstab.results import Text


class Words:
    _ds: xr.Dataset

    def summary(
        self,
        controls: xr.Dataset | None = None,
        select_k: xr.Dataset | None = None,
        external: xr.Dataset | None = None,
        predictors: xr.Dataset | None = None,
        *,
        replicate: xr.Dataset | None = None,
        details: bool = False,
        ids: bool = True,
    ) -> Text:
        """A result of any kind in plain words.

        For `longstab.stability` and `longstab.fit` it takes about 250 words: what the `recommended` clusters are, their
        table, how far to trust them, anything that was left out or went wrong, and what to do next.

        Parameters
        ----------
        controls, select_k, external, predictors, replicate : xarray.Dataset, optional
            The results of the functions of these names. The summary takes them into account. One from other data, or
            about other clusters, is refused.
        details : bool, default False
            Add why the model was chosen, a fit's estimates, and each method's figures.
        ids : bool, default True
            With False, outliers are counted and not named, and no failed refit's message is quoted.

        Examples
        --------
        >>> import longstab
        >>> model = longstab.fit(longstab.datasets.sleepstudy(), id="subject", time="days", y="reaction", k=2, rng=0)
        >>> model.longstab.summary().startswith("18 subjects, k = 2; ")
        True
        """
        from longstab.reporting.document import Audience
        from longstab.reporting.summary import summary

        evidence = self._evidence(controls, select_k, external, predictors, replicate)
        return summary(self._ds, evidence, Audience(ids=ids), details)

    def _evidence(self, *results: xr.Dataset | None) -> Mapping[str, xr.Dataset]:
        from longstab.results.evidence import EVIDENCE, given_evidence

        return given_evidence(self._ds, **dict(zip(EVIDENCE, results, strict=True)))

    def recommended(self) -> xr.DataArray:
        """The labels of the one partition to report. Tables, estimates and plots use it unless told otherwise.

        Each step of the rule keeps the best of the partitions that are left:

        1. the one whose clusters you have named;
        2. those that carry weight, were fitted, have class curves that fit the data, and have no nearly empty cluster;
        3. those with a likelihood, and so with posteriors and standard errors;
        4. those whose weakest cluster's mean Jaccard index is within 0.05, and two standard errors, of the highest;
        5. those whose mean ARI with their clusterer's representations is within 0.1 of the highest;
        6. the first that was listed.

        Returns
        -------
        xarray.DataArray
            Over ``subject``, with the coordinate ``representation``, and ``clusterer`` if there are several.
            ``attrs["reason"]`` gives the step that decided. Names decide only where they overrule the other steps.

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

    def order_clusters(self, order: Iterable[int | str], clusterer: str | None = None) -> xr.Dataset:
        """The result with new numbers for its clusters, which set their order, their colours and the reference class.

        Nothing is refitted. Cluster 0 is the reference of `parameters`, `longstab.predictors` and `longstab.external`,
        so order the clusters before you run those.

        Parameters
        ----------
        order : list of int or str
            The present numbers or names, in the order that you want: with ``[2, 0, 1]``, cluster 2 becomes cluster 0.
        clusterer : str, optional
            Of several, the one whose clusters are meant. The default is that of the `recommended` partition. The other
            clusterers' clusters take the numbers of those that they overlap most.

        Examples
        --------
        >>> import longstab
        >>> visits = longstab.datasets.pbcseq()
        >>> model = longstab.fit(visits, id="id", time="years", y="log_bili", k=2, clusterer="growth", rng=0)
        >>> model.longstab.name_clusters(["low", "high"]).longstab.order_clusters([1, 0]).cluster_name.values.tolist()
        ['high', 'low']
        """
        from longstab.results.kinds import WithFits
        from longstab.results.partition import recommended
        from longstab.results.renumbering import with_order
        from longstab.results.slicing import with_fits

        whole = with_fits(WithFits.of(self._ds, "order_clusters").ds)
        # A single fit keeps its shape, without the dimension ``representation``.
        ds = whole if "replicate" in whole.dims else self._ds
        return with_order(ds, order, recommended(whole, clusterer=clusterer).clusterer)

    def subjects(self) -> pd.DataFrame:
        """A row for each subject, the least stable first.

        Returns
        -------
        pandas.DataFrame
            Indexed by id, with the ``label`` and each cluster's posterior in the `recommended` partition.
            ``status`` is "stable", "borderline" (the refits agree, but the posterior is below 0.8), "sampling-limited",
            "flipping" (between representations) or "clusterer-dependent", or else "nearly empty cluster" or "not
            evaluated". With ``labels=`` it is "supported", "uncertain" or "contradicted". Then come the
            terms, and for each representation the reference label and its frequency over replicates, which is not a
            posterior probability. A result of `longstab.fit` or `predict` has no status. A continuum has positions.
        """
        from longstab.api import continuum
        from longstab.results import subjects
        from longstab.results.kinds import ContinuumResult, read

        if isinstance(result := read(self._ds), ContinuumResult):
            return continuum.subjects(result)
        return subjects(self._ds)

    def pairs(self, top: int | None = None, by: str = "total") -> pd.DataFrame:
        """A row for each pair of subjects, the least stable first, with a ``status`` as in `subjects`.

        Parameters
        ----------
        top : int, optional
            How many pairs. The default is all of them up to 1,000 subjects, and 10,000 pairs above. Above 5,000
            subjects they are sought among the 2,000 least stable and 2,000 others; the frame's caption says so.
        by : {"total", "sampling", "representation", "clusterer", "interaction"}
            The term to rank by. The last two need several clusterers.
        """
        from longstab.results import pairs

        return pairs(self._ds, top, by)

    def table(
        self,
        name: Any = None,
        *,
        digits: int | None = 3,
        controls: xr.Dataset | None = None,
        select_k: xr.Dataset | None = None,
        external: xr.Dataset | None = None,
        predictors: xr.Dataset | None = None,
        replicate: xr.Dataset | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """A table for a paper, on the `recommended` partition.

        On a result of `longstab.study` it gives means over seeds, with the arguments of
        `longstab.studies.table`.

        Parameters
        ----------
        name : str
            "k", "parameters", "classification", "survival", "hazards", "baseline", "predictors" or "effects".
            "k" is of `longstab.select_k`, "predictors" of `longstab.predictors` and "effects" of `longstab.external`.
            Ask those results for them, or pass them as in `summary`. "replication" is of `longstab.replicate`, and a
            result of `predict` has "classification" and "baseline".
        digits : int or None, default 3
            Decimals, or significant digits where that keeps more. None leaves every number as it is.
        **options
            `representation` and `clusterer` pick another partition, and `level` is that of the intervals.
            For "baseline", `variables` names the columns of the frame `data` to tabulate. "survival" takes `times`.

        Returns
        -------
        pandas.DataFrame
            Write it without its index. ``attrs["title"]`` and ``attrs["note"]`` are its caption and footnote.

        Examples
        --------
        >>> import longstab
        >>> visits = longstab.datasets.pbcseq()
        >>> lines = {"representation": "ols", "clusterer": "growth", "family": "normal"}
        >>> model = longstab.fit(visits, id="id", time="years", y="log_bili", k=2, **lines, rng=0)
        >>> model.longstab.table("k", digits=1)[["k", "log-likelihood", "parameters", "BIC"]]
           k  log-likelihood  parameters     BIC
        0  2         -1498.3           9  3048.4
        """
        from longstab import studies
        from longstab._checks import check_names
        from longstab.reporting import paper
        from longstab.results.evidence import EVIDENCE
        from longstab.results.kinds import StudyResult, read

        if isinstance(read(self._ds), StudyResult):
            check_names("table", options, ("measures", "by", "digits"))
            return studies.table(self._ds, options.get("measures", name), by=options.get("by"), digits=digits)
        known = "representation", "clusterer", "level", "data", "variables", "times", "digits", *EVIDENCE
        check_names("table", options, known)
        evidence = self._evidence(controls, select_k, external, predictors, replicate)
        return paper.table(self._ds, name, evidence, digits=digits, **options)

    def checklist(
        self,
        controls: xr.Dataset | None = None,
        select_k: xr.Dataset | None = None,
        external: xr.Dataset | None = None,
        predictors: xr.Dataset | None = None,
        *,
        replicate: xr.Dataset | None = None,
        standard: str | None = None,
    ) -> Text:
        """What has been done and what is missing.

        Parameters
        ----------
        controls, select_k, external, predictors, replicate : xarray.Dataset, optional
            The results of the functions of these names.
        standard : {None, "grolts"}
            By default, five headings on the strength of the evidence: claim, protocol, controls, representations and
            outside evidence. "grolts" answers the 21 items of the Guidelines for Reporting on Latent Trajectory
            Studies, or marks them as yours to write.

        Examples
        --------
        >>> import longstab
        >>> model = longstab.fit(longstab.datasets.sleepstudy(), id="subject", time="days", y="reaction", k=2, rng=0)
        >>> model.longstab.checklist(standard="grolts").splitlines()[2]
        '1.   Scale of time [answered]'
        """
        from longstab._checks import check_choice
        from longstab.reporting.checklist import checklist
        from longstab.reporting.document import Audience
        from longstab.reporting.findings import find
        from longstab.reporting.paper import grolts, grolts_text
        from longstab.results import with_subjects

        evidence = self._evidence(controls, select_k, external, predictors, replicate)
        if standard is None:
            return checklist(self._ds, evidence)
        check_choice("standard", str(standard).lower(), ("grolts",))
        return grolts_text(grolts(find(with_subjects(self._ds), evidence), Audience()))

    def methods(
        self,
        controls: xr.Dataset | None = None,
        select_k: xr.Dataset | None = None,
        external: xr.Dataset | None = None,
        predictors: xr.Dataset | None = None,
        *,
        replicate: xr.Dataset | None = None,
    ) -> Text:
        """A methods paragraph: the model, the criteria for k, the checks, versions and seed. See `summary`."""
        from longstab.reporting.findings import find
        from longstab.reporting.methods import methods
        from longstab.reporting.summaries import continuum
        from longstab.results import with_subjects
        from longstab.results.kinds import ContinuumResult, read

        if isinstance(result := read(self._ds), ContinuumResult):
            return continuum.methods(result)
        evidence = self._evidence(controls, select_k, external, predictors, replicate)
        return methods(find(with_subjects(self._ds), evidence))
