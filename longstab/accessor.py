"""`.longstab` on results and on pandas frames. Each method imports what it calls, so that importing this is quick."""

from __future__ import annotations

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

if TYPE_CHECKING:
    from pathlib import Path

    from longstab.results import Text

# The module whose `describe` puts each other kind of result into words.
_DESCRIBERS = {
    **{kind: f"longstab.evidence.{kind}" for kind in ("controls", "select_k", "external", "predictors", "study")},
    **dict.fromkeys(("compare_mclust", "compare_lme4"), "longstab.r"),
}


@xr.register_dataset_accessor("longstab")
class ResultAccessor:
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

    def select(self, representations: Any = None, subjects: Any = None) -> xr.Dataset:
        """The result for some representations or subjects, recomputed from the labels. Nothing is refitted.

        Parameters
        ----------
        representations : str or list of str, optional
            Their weights are shared out again.
        subjects : list of ids or boolean mask, optional
            Means then run over the pairs among them.
        """
        from longstab.results import select

        return select(self._ds, representations, subjects)

    def consensus(self) -> xr.DataArray:
        """One partition of the subjects that fits the co-clustering of all replicates and representations."""
        from longstab.results import consensus

        return consensus(self._ds)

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

    def parameters(self, representation: str | None = None, *, level: float = 0.95, **own: Any) -> pd.DataFrame:
        """The parameters of the fit on all subjects, in the user's units.

        Where an outcome's family has a link, they are on the link's scale, such as log odds.
        Standard errors and intervals take k and the model as true.
        A result of `longstab.predictors` gives its log odds.

        Parameters
        ----------
        representation : str, optional
            Of a `longstab.stability` result. The default is the first.
        level : float, default 0.95
            Of the confidence intervals.
        **own
            `representations` and `clusterer`, as in `predict`.

        Returns
        -------
        pandas.DataFrame
            With ``part``, ``outcome``, ``cluster`` (missing for a shared parameter), ``term``, ``estimate``, ``se``,
            ``low``, ``high``, and a ``flag`` that says why a number is missing. With replicates, ``replicate_sd`` is
            the standard deviation over those that have all their clusters.

        Examples
        --------
        >>> import longstab
        >>> sleep = longstab.datasets.sleepstudy()
        >>> model = longstab.fit(sleep, id="subject", time="days", y="reaction", k=1, clusterer="growth")
        >>> model.longstab.parameters().query("part == 'curve'")[["term", "estimate", "se"]].round(2)
                term  estimate    se
        0  Intercept    251.41  6.63
        1       time     10.47  1.50
        """
        from longstab.results import kind

        if kind(self._ds) == "predictors":
            from longstab.evidence.predictors import parameters as log_odds

            return log_odds(self._ds, representation, level)
        from longstab.api import parameters

        return parameters(self._ds, representation, level, **own)

    def curves(
        self,
        times: Any = None,
        representation: str | None = None,
        *,
        covariates: dict[str, Any] | None = None,
        level: float = 0.95,
        **own: Any,
    ) -> pd.DataFrame:
        """Each class's mean curve, with a pointwise confidence band that takes k and the model as true.

        Parameters
        ----------
        times : array, optional
            Numbers on the time axis, or values like those of the time column. The default is 41 points.
        covariates : dict, optional
            Values for columns in the analysis's `covariates`, such as ``{"age": 60}``. The others are at the fitted
            subjects' means, and categories in their observed shares, as in ``class_curve``.
        representation, level, **own
            As in `parameters`.

        Returns
        -------
        pandas.DataFrame
            With ``cluster``, ``time``, ``estimate``, ``low`` and ``high``; ``outcome`` if there are several, and
            ``replicate_sd`` with replicates. A curve is NaN beyond its class's follow-up, and a method without a
            likelihood has no band.

        Examples
        --------
        >>> import longstab
        >>> sleep = longstab.datasets.sleepstudy()
        >>> model = longstab.fit(sleep, id="subject", time="days", y="reaction", k=1, clusterer="growth")
        >>> model.longstab.curves([0, 9]).round(1)
           cluster  time  estimate    low   high
        0        0     0     251.4  238.4  264.4
        1        0     9     345.6  317.7  373.5
        """
        from longstab.api import curves

        return curves(self._ds, times, representation, level, covariates, **own)

    def survival(
        self, times: Any = None, representation: str | None = None, *, level: float = 0.95, **own: Any
    ) -> pd.DataFrame:
        """Each class's chance of no event so far, under ``GrowthMixture(event=)``, with a pointwise confidence band.

        Parameters
        ----------
        times : array, optional
            In the units of the event's columns. The default is 41 points from the first entry to the last end.
        representation, level, **own
            As in `parameters`.

        Returns
        -------
        pandas.DataFrame
            With the columns of `curves`. Under delayed entry, survival counts from the first entry. It is NaN outside
            the follow-up, and a class without events has no band.

        Examples
        --------
        >>> import longstab
        >>> visits = longstab.datasets.pbcseq().eval("died = status == 2")
        >>> joint = longstab.GrowthMixture(event=("futime", "died"))
        >>> model = longstab.fit(visits, id="id", time="years", y="log_bili", k=2, clusterer=joint, rng=0)
        >>> model.longstab.survival([1826]).round(2)
           cluster  time  estimate   low  high
        0        0  1826      0.97  0.93  0.99
        1        1  1826      0.23  0.15  0.32
        """
        from longstab.api import survival

        return survival(self._ds, times, representation, level, **own)

    def predict(
        self,
        new_data: Any,
        *,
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
        representations : dict, optional
            By name, any objects of your own classes that the run used. A result cannot build those again.
        clusterer : object, optional
            The same, for the clusterer.
        n_jobs, progress
            As for `longstab.stability`.
        **columns
            ``id``, ``time`` and ``y``, where their names differ from those in the fitted data, and ``na_values``,
            where the codes for a missing outcome do.
        """
        from longstab.api import predict

        own = {"representations": representations, "clusterer": clusterer}
        return predict(self._ds, new_data, n_jobs=n_jobs, progress=progress, **own, **columns)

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

        own = {"representations": representations, "clusterer": clusterer}
        return extend(self._ds, n_boot, n_jobs=n_jobs, progress=progress, **own)

    def table(self, measures: Any = None, *, by: Any = None, digits: int | None = 3) -> pd.DataFrame:
        """On a result of `longstab.study`: means over seeds, with a row for each cell.

        `longstab.evidence.study.table` describes the arguments.
        """
        from longstab.evidence.study import table

        return table(self._ds, measures, by=by, digits=digits)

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

    def report(
        self,
        path: str | os.PathLike[str],
        controls: xr.Dataset | None = None,
        select_k: xr.Dataset | None = None,
        external: xr.Dataset | None = None,
        *,
        title: str | None = None,
    ) -> Path:
        """Write one HTML file that needs no network: the finding, figures, subjects, checklist and methods.

        Parameters
        ----------
        path : str or path
            An existing file is replaced, once the new one is whole.
        controls, select_k, external : xarray.Dataset, optional
            The results of the functions of these names, for the same data.
        title : str, optional
            By default it names the outcome and the time.

        Returns
        -------
        pathlib.Path
            The file. It holds the subjects' ids, and shows some of their trajectories.
        """
        from longstab.report import write_report

        return write_report(self._ds, path, title, controls=controls, select_k=select_k, external=external)

    def plot_classes(
        self,
        representation: str | None = None,
        *,
        outcome: Any = None,
        level: float = 0.95,
        observed: bool = True,
        ax: Any = None,
        **own: Any,
    ) -> Any:
        """All classes' mean curves on one axis, with their bands and shares, and a panel for each outcome.

        The band is that of `curves`, which takes k and the model as true. A method without a likelihood shows the
        spread of its replicates' curves instead, if it has replicates.

        Parameters
        ----------
        representation, level, **own
            As in `parameters`.
        outcome : str or list of str, optional
            The default is all.
        observed : bool, default True
            Show each class's observed means too, where the result has its data.

        Examples
        --------
        >>> import longstab
        >>> model = longstab.fit(longstab.datasets.chickweight(), id="chick", time="day", y="weight", k=2, rng=0)
        >>> model.longstab.plot_classes().get_ylabel()
        'weight'
        """
        from longstab.plotting.classes import plot_classes

        return plot_classes(self._ds, representation, outcome, level, observed, ax, **own)

    def plot_trajectories(
        self,
        representations: Any = None,
        *,
        clusters: Any = None,
        outcome: str | None = None,
        max_subjects: int = 50,
        ax: Any = None,
    ) -> Any:
        """Observed trajectories and mean curves, with a row for each representation and a column for each cluster.

        A binary outcome shows observed proportions, and counts with an exposure show rates.

        Parameters
        ----------
        representations : str or list of str, optional
            The default is all.
        clusters : int or list of int, optional
            The default is all, up to eight.
        outcome : str, optional
            The default is the first.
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
        """Every pair's co-clustering, sampling term and representation term, with the subjects in one order.

        Parameters
        ----------
        terms : str or list of str, optional
            Some of "coclustering", "sampling" and "representation".
        representation : str, optional
            Show this one's co-clustering and sampling term, not the mean over all. The order stays the same.
        """
        from longstab.plotting.heatmaps import plot_heatmaps

        return plot_heatmaps(self._ds, terms, representation, ax)

    def plot_budget(self, panels: Any = None, *, ax: Any = None) -> Any:
        """The two terms. ``panels`` are some of "overall", "subjects" (all, by rank) and "least_stable" (by name)."""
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

    def plot_flow(self, representations: Any = None, *, ax: Any = None) -> Any:
        """How subjects move between the partitions of these representations, in this order."""
        from longstab.plotting.flow import plot_flow

        return plot_flow(self._ds, representations, ax)

    def plot_subject(
        self,
        subject: Any = None,
        other: Any = None,
        *,
        representations: Any = None,
        outcome: str | None = None,
        ax: Any = None,
    ) -> Any:
        """One subject or pair in each representation: visits, fitted curve, the clusters' curves and label frequencies.

        Parameters
        ----------
        subject, other : id, optional
            The default is the least stable subject, alone. A fit shows posteriors, and by default the least certain.
        representations, outcome
            As in `plot_trajectories`.
        """
        from longstab.plotting.closeup import plot_subject

        return plot_subject(self._ds, subject, other, representations, outcome, ax)

    def plot_select_k(self, *, ax: Any = None) -> Any:
        """On a result of `longstab.select_k`: BIC, ICL, and stability beside the controls', over k."""
        from longstab.plotting.select_k import plot_select_k

        return plot_select_k(self._ds, ax)

    def plot_gap(self, *, ax: Any = None) -> Any:
        """On a result of `longstab.controls`: subjects along the deepest gap, and its depth beside the controls'."""
        from longstab.plotting.controls import plot_gap

        return plot_gap(self._ds, ax)

    def plot_power(self, *, ax: Any = None) -> Any:
        """On a result of `longstab.controls`: how often real classes are detected, and how well they are recovered."""
        from longstab.plotting.controls import plot_power

        return plot_power(self._ds, ax)

    def plot_external(self, *, contrast: str | None = None, ax: Any = None) -> Any:
        """On a result of `longstab.external`: each model's gain, and the effects on one of ``ds.contrast``."""
        from longstab.plotting.external import plot_external

        return plot_external(self._ds, contrast, ax)

    def plot_study(self, measures: Any = None, *, x: str | None = None, y: str | None = None, ax: Any = None) -> Any:
        """On a result of `longstab.study`: ``measures`` along the parameter ``x``, or a map over ``x`` and ``y``.

        Up to two more parameters make panels. `longstab.plotting.study.plot_study` gives the defaults.
        """
        from longstab.plotting.study import plot_study

        return plot_study(self._ds, measures, x, y, ax)


@pd.api.extensions.register_dataframe_accessor("longstab")
class FrameAccessor:
    """``df.longstab``: the functions that start from a long frame, as its methods."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame

    def stability(self, **options: Any) -> xr.Dataset:
        """`longstab.stability` on this frame."""
        from longstab.api import stability

        return stability(self._frame, **options)

    def fit(self, **options: Any) -> xr.Dataset:
        """`longstab.fit` on this frame."""
        from longstab.api import fit

        return fit(self._frame, **options)

    def represent(self, **options: Any) -> pd.DataFrame:
        """`longstab.represent` on this frame."""
        from longstab.api import represent

        return represent(self._frame, **options)

    def select_k(self, **options: Any) -> xr.Dataset:
        """`longstab.select_k` on this frame."""
        from longstab.evidence.select_k import select_k

        return select_k(self._frame, **options)

    def controls(self, **options: Any) -> xr.Dataset:
        """`longstab.controls` on this frame."""
        from longstab.evidence.controls import controls

        return controls(self._frame, **options)
