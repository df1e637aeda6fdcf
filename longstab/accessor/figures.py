"""A result's plots and its report."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import xarray as xr

if TYPE_CHECKING:
    from pathlib import Path

    import pandas as pd


class Figures:
    _ds: xr.Dataset

    def report(
        self,
        path: str | os.PathLike[str],
        controls: xr.Dataset | None = None,
        select_k: xr.Dataset | None = None,
        external: xr.Dataset | None = None,
        *,
        predictors: xr.Dataset | None = None,
        replicate: xr.Dataset | None = None,
        baseline: pd.DataFrame | None = None,
        title: str | None = None,
        subjects: bool = True,
    ) -> Path:
        """Write one HTML file that needs no network: the summary, figures, tables, subjects, methods and checklist.

        It takes a result of `longstab.stability` or `longstab.fit`, and describes the `recommended` partition.

        Parameters
        ----------
        path : str or path
            An existing file is replaced, once the new one is whole.
        controls, select_k, external, predictors, replicate : xarray.Dataset, optional
            The results of the functions of these names, for the same data.
        baseline : pandas.DataFrame, optional
            What ``table("baseline", ...)`` returned.
        title : str, optional
            By default it names the outcome and the time.
        subjects : bool, default True
            With False, the page has no ids and no individual trajectories, and can be published as a supplement.

        Returns
        -------
        pathlib.Path
            The file.
        """
        from longstab.report import write_report

        evidence = {"controls": controls, "select_k": select_k, "external": external, "predictors": predictors}
        evidence["replicate"] = replicate
        return write_report(self._ds, path, title, subjects=subjects, baseline=baseline, **evidence)

    def plot_classes(
        self,
        representation: str | None = None,
        *,
        outcome: Any = None,
        level: float = 0.95,
        observed: bool = True,
        min_subjects: int = 1,
        k: Any = None,
        ax: Any = None,
        **own: Any,
    ) -> Any:
        """All classes' mean curves on one axis, with bands, observed means and shares, and a panel for each outcome.

        The band is that of `curves`, which takes k and the model as true. A method without a likelihood shows the
        spread of its replicates' curves instead, if it has replicates. So does a result of `longstab.select_k`, which
        gets a panel for each k. A result of `predict` shows the new subjects' means beside the model's curves, and one
        of `longstab.replicate` both cohorts' curves.

        Parameters
        ----------
        representation : str, optional
            The default is that of the `recommended` partition, or for `longstab.select_k` the first.
        outcome : str or list of str, optional
            The default is all.
        level, **own
            As in `parameters`.
        observed : bool, default True
            Show each class's observed means too, where the result has its data.
        min_subjects : int, default 1
            Withhold the curves and means of fewer subjects than this, as a data provider may require.
        k : int or list of int, optional
            Of a result of `longstab.select_k`. The default is all.

        Examples
        --------
        >>> import longstab
        >>> model = longstab.fit(longstab.datasets.chickweight(), id="chick", time="day", y="weight", k=2, rng=0)
        >>> model.longstab.plot_classes().get_ylabel()
        'weight'
        """
        from longstab.api import as_fit
        from longstab.plotting.beyond import plot_replication
        from longstab.plotting.classes import plot_classes, plot_each_k
        from longstab.results import read

        if read(self._ds).kind == "replicate":
            return plot_replication(self._ds, outcome, ax)
        if read(self._ds).kind == "select_k":
            return plot_each_k(self._ds, representation, outcome, k, observed, min_subjects, ax)
        if k is not None:
            raise ValueError("k= chooses among the fits of longstab.select_k. This result has one k, so leave it out.")
        ds = as_fit(self._ds, representation)
        return plot_classes(ds, representation, outcome, level, observed, min_subjects, ax, **own)

    def plot_survival(
        self, representation: str | None = None, *, level: float = 0.95, ax: Any = None, **own: Any
    ) -> Any:
        """The classes' `survival`, beside the observed Kaplan–Meier curves and the numbers at risk.

        Competing events get a panel each, with the model's cumulative incidence and that of Aalen and Johansen. A
        result of `longstab.external` with an event has the observed curves alone, and a model that was saved without
        its data has only its own. The arguments are as in `plot_classes`.

        Examples
        --------
        >>> import longstab
        >>> joint = longstab.GrowthMixture(event=("futime", "status"))
        >>> visits = longstab.datasets.pbcseq()
        >>> model = longstab.fit(visits, id="id", time="years", y="log_bili", k=2, clusterer=joint, rng=0)
        >>> [ax.get_title() for ax in model.longstab.plot_survival()]
        ['status = 1', 'status = 2']
        """
        from longstab.plotting.survival import plot_survival

        return plot_survival(self._ds, representation, level, ax, **own)

    def plot_trajectories(
        self,
        representations: Any = None,
        *,
        clusters: Any = None,
        outcome: Any = None,
        max_subjects: int = 50,
        ax: Any = None,
    ) -> Any:
        """Observed trajectories and mean curves: a column for each cluster, a row for each outcome and representation.

        A binary outcome shows observed proportions, and counts with an exposure show rates.

        Parameters
        ----------
        representations : str or list of str, optional
            Or "all". The default is that of the `recommended` partition.
        clusters : int, str or list, optional
            Numbers or names. The default is all, up to eight.
        outcome : str or list of str, optional
            The default is all.
        max_subjects : int
            A larger cluster is shown by a sample of this size, with its share of ambiguous subjects.
        ax : Axes or array of Axes, optional
            One for each panel. The default is a new figure. Every plot takes this.

        Returns
        -------
        Axes or array of Axes
            As from ``plt.subplots``. Every plot returns this.

        Examples
        --------
        >>> import longstab
        >>> ds = longstab.stability(longstab.datasets.chickweight(), id="chick", time="day", y="weight", k=2, n_boot=20)
        >>> ds.longstab.plot_trajectories("ols", clusters=0).get_xlabel()
        'day'
        """
        from longstab.plotting.trajectories import plot_trajectories

        return plot_trajectories(self._ds, representations, clusters, outcome, max_subjects, ax)

    def plot_heatmaps(self, terms: Any = None, *, representation: str | None = None, ax: Any = None) -> Any:
        """Every pair's co-clustering and terms, with the subjects in one order.

        Parameters
        ----------
        terms : str or list of str, optional
            Some of "coclustering", "sampling" and "representation"; with several clusterers also "clusterer" and
            "interaction". The default is those that were assessed.
        representation : str, optional
            Show this one's co-clustering and sampling term, not the mean over all. The order stays the same.
        """
        from longstab.plotting.heatmaps import plot_heatmaps

        return plot_heatmaps(self._ds, terms, representation, ax)

    def plot_budget(self, panels: Any = None, *, ax: Any = None) -> Any:
        """The terms. ``panels`` are some of "overall", "subjects" (all, by rank) and "least_stable" (by name)."""
        from longstab.plotting.budget import plot_budget

        return plot_budget(self._ds, panels, ax)

    def plot_agreement(self, controls: xr.Dataset | None = None, *, indices: Any = None, ax: Any = None) -> Any:
        """ARI and Jaccard indices over replicates.

        Parameters
        ----------
        controls : xarray.Dataset, optional
            A result of `longstab.controls`, whose panels without classes are drawn beside the data.
        indices : {"ari", "jaccard"}, optional
            The default is both.
        """
        from longstab.plotting.agreement import plot_agreement

        return plot_agreement(self._ds, controls, indices, ax)

    def plot_flow(self, representations: Any = None, *, across: str | None = None, ax: Any = None) -> Any:
        """How subjects move from one partition to the next.

        Parameters
        ----------
        representations : str or list of str, optional
            These, in this order. Across clusterers, the one that they are compared on.
        across : {"representation", "clusterer"}, optional
            A result with one clusterer shows its rivals as the others. The default is "clusterer" for a result with
            several or with ``labels=``, unless `representations` are given.
        """
        from longstab.plotting.flow import plot_flow

        return plot_flow(self._ds, representations, across, ax)

    def plot_subject(
        self,
        subject: Any = None,
        other: Any = None,
        *,
        representations: Any = None,
        outcome: Any = None,
        ax: Any = None,
    ) -> Any:
        """One subject or pair in each representation: visits, fitted curve, the clusters' curves and label frequencies.

        Parameters
        ----------
        subject, other : id, optional
            The default is the least stable subject, alone. A fit shows posteriors, and by default the least certain.
        representations, outcome : str or list of str, optional
            The default is all.
        """
        from longstab.plotting.closeup import plot_subject

        return plot_subject(self._ds, subject, other, representations, outcome, ax)

    def plot_continuum(self, *, outcome: Any = None, ax: Any = None) -> Any:
        """On a result of ``fit(k="continuum")``: the curves at three percentiles, and the subjects' positions."""
        from longstab.plotting.continuum import plot_continuum

        return plot_continuum(self._ds, outcome, ax)

    def plot_select_k(self, *, ax: Any = None) -> Any:
        """On a result of `longstab.select_k`: BIC, ICL, and stability beside the controls', over k."""
        from longstab.plotting.evidence import plot_select_k

        return plot_select_k(self._ds, ax)

    def plot_gap(self, *, ax: Any = None) -> Any:
        """On a result of `longstab.controls`: subjects along the deepest gap, and its depth beside the controls'."""
        from longstab.plotting.evidence import plot_gap

        return plot_gap(self._ds, ax)

    def plot_power(self, *, ax: Any = None) -> Any:
        """On a result of `longstab.controls`: how often real classes are detected, and how well they are recovered."""
        from longstab.plotting.evidence import plot_power

        return plot_power(self._ds, ax)

    def plot_external(self, *, contrast: str | None = None, ax: Any = None) -> Any:
        """On a result of `longstab.external`: each model's gain, and the effects on one of ``ds.contrast``."""
        from longstab.plotting.evidence import plot_external

        return plot_external(self._ds, contrast, ax)

    def plot_study(self, measures: Any = None, *, x: str | None = None, y: str | None = None, ax: Any = None) -> Any:
        """On a result of `longstab.study`: ``measures`` along the parameter ``x``, or a map over ``x`` and ``y``.

        Up to two more parameters make panels.

        Parameters
        ----------
        measures : str or list of str, optional
            The default is the terms for curves, and ``representation_excess`` for a map, which takes one measure.
        x, y : str, optional
            `x` defaults to the first parameter that varies. With four that vary, `y` defaults to the second.
        """
        from longstab.plotting.study import plot_study

        return plot_study(self._ds, measures, x, y, ax)
