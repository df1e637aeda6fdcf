"""The fit on all subjects, as frames in the user's units."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd
import xarray as xr


class Estimates:
    _ds: xr.Dataset

    def parameters(self, representation: str | None = None, *, level: float = 0.95, **own: Any) -> pd.DataFrame:
        """The parameters of the fit on all subjects, in the user's units.

        Where an outcome's family has a link, they are on the link's scale, such as log odds.
        Standard errors and intervals take k and the model as true.
        A result of `longstab.predictors` gives its log odds.

        Parameters
        ----------
        representation : str, optional
            Of a `longstab.stability` result. The default is that of the `recommended` partition.
        level : float, default 0.95
            Of the confidence intervals.
        **own
            `representations` and `clusterer`, as in `predict`. Of several clusterers, `clusterer` names one.

        Returns
        -------
        pandas.DataFrame
            With ``part``, ``outcome``, ``cluster`` (missing for a shared parameter), ``term``, ``estimate``, ``se``,
            ``low``, ``high``, ``p_value``, and a ``flag`` that says why a number is missing. With replicates,
            ``replicate_sd`` is the standard deviation over those that have all their clusters. ``p_value`` is Wald's,
            against zero, for curves, covariates, membership and hazards. That of a class's curve holds only if the
            classes are real.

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
        from longstab.results.kinds import ContinuumResult, PredictorsResult, read
        from longstab.results.names import named_columns

        if isinstance(result := read(self._ds), ContinuumResult):
            from longstab.api import continuum

            return continuum.parameters(result)
        if isinstance(read(self._ds), PredictorsResult):
            from longstab.auxiliary.predictors import parameters as log_odds

            return log_odds(self._ds, representation, level)
        from longstab.api import parameters

        ds, name, own = self._focus(representation, own)
        return named_columns(parameters(ds, name, level, **own), ds)

    def curves(
        self,
        times: Any = None,
        representation: str | None = None,
        *,
        covariates: dict[str, Any] | None = None,
        statistic: str | None = None,
        level: float = 0.95,
        **own: Any,
    ) -> pd.DataFrame:
        """Each class's curve, with a pointwise confidence band that takes k and the model as true.

        Parameters
        ----------
        times : array, optional
            Numbers on the time axis, or values like those of the time column. The default is 41 points.
        covariates : dict, optional
            Values for columns in the analysis's `covariates`, such as ``{"age": 60}``. The others are at the fitted
            subjects' means, and categories in their observed shares, as in ``class_curve``.
        statistic : {"mean", "median", "grades"}, optional
            Of the class's values. The default is the median under a "skewed" or "bounded" family, and else the mean.
            "grades" gives the probability of each grade of an ordinal outcome, with a column ``grade``.
        representation, level, **own
            As in `parameters`.

        Returns
        -------
        pandas.DataFrame
            With ``cluster``, ``time``, ``estimate``, ``low`` and ``high``; ``outcome`` if there are several, and
            ``replicate_sd`` with replicates. A curve is NaN beyond its class's follow-up, and a method without a
            likelihood has no band. A continuum has ``percentile`` in place of ``cluster``, and no band.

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
        from longstab.api import continuum, curves
        from longstab.results.kinds import ContinuumResult, read
        from longstab.results.names import named_columns

        if isinstance(result := read(self._ds), ContinuumResult):
            if covariates or statistic:
                raise ValueError("A continuum keeps only its default curves. Leave out covariates= and statistic=.")
            return continuum.curves(result, times)
        ds, name, own = self._focus(representation, own)
        return named_columns(curves(ds, times, name, level, covariates, statistic, **own), ds)

    def contrasts(
        self,
        times: Any = None,
        representation: str | None = None,
        *,
        covariates: dict[str, Any] | None = None,
        statistic: str | None = None,
        level: float = 0.95,
        **own: Any,
    ) -> pd.DataFrame:
        """The difference between each two classes' `curves` at each time, with a pointwise confidence interval.

        The interval holds only if the classes are real. Clustering makes its clusters differ, so one that excludes
        zero is no evidence of classes, and there is no p-value. `longstab.controls` tests that.

        Parameters
        ----------
        times, representation, covariates, level, **own
            As in `curves`.
        statistic : {"mean", "median"}, optional
            Likewise.

        Returns
        -------
        pandas.DataFrame
            With the columns of `curves`, and ``against``: ``estimate`` is the curve of ``cluster`` less that one's.

        Examples
        --------
        >>> import longstab
        >>> visits = longstab.datasets.pbcseq()
        >>> model = longstab.fit(visits, id="id", time="years", y="log_bili", k=2, clusterer="growth", rng=0)
        >>> list(model.longstab.contrasts([0, 5]))
        ['cluster', 'against', 'time', 'estimate', 'low', 'high']
        """
        from longstab.api.estimates import contrasts
        from longstab.results.names import named_columns

        ds, name, own = self._focus(representation, own)
        return named_columns(
            contrasts(ds, times, name, level, covariates, statistic, **own), ds, ["cluster", "against"]
        )

    def shares(self, representation: str | None = None, *, level: float = 0.95, **own: Any) -> pd.DataFrame:
        """Each class's share of the population, with a confidence interval that takes k and the model as true.

        Parameters
        ----------
        representation, level, **own
            As in `parameters`.

        Returns
        -------
        pandas.DataFrame
            With ``cluster``, ``estimate``, ``low`` and ``high``, and ``replicate_sd`` with replicates. Under
            ``membership=`` it is the mean over the subjects' covariates. A method without a likelihood has no interval.

        Examples
        --------
        >>> import longstab
        >>> visits = longstab.datasets.pbcseq()
        >>> model = longstab.fit(visits, id="id", time="years", y="log_bili", k=2, clusterer="growth", rng=0)
        >>> model.longstab.shares().eval("low < estimate < high").tolist()
        [True, True]
        """
        from longstab.api.estimates import shares
        from longstab.results.names import named_columns

        ds, name, own = self._focus(representation, own)
        return named_columns(shares(ds, name, level, **own), ds)

    def survival(
        self,
        times: Any = None,
        representation: str | None = None,
        *,
        level: float = 0.95,
        covariates: Mapping[str, object] | None = None,
        **own: Any,
    ) -> pd.DataFrame:
        """Each class's chance of no event so far, under ``GrowthMixture(event=)``, with a pointwise confidence band.

        With competing events it is each cause's cumulative incidence, and the frame has a column `cause`.

        Parameters
        ----------
        times : array, optional
            In the units of the event's columns. The default is 41 points from the first entry to the last end.
        covariates : mapping, optional
            A value for each column in ``hazard=``. By default, the curves are at the means of its terms.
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
        >>> lines = {"representation": "ols", "clusterer": joint, "family": "normal"}
        >>> model = longstab.fit(visits, id="id", time="years", y="log_bili", k=2, **lines, rng=0)
        >>> model.longstab.survival([1826]).round(2)
           cluster  time  estimate   low  high
        0        0  1826      0.97  0.93  0.99
        1        1  1826      0.23  0.15  0.32
        """
        from longstab.api import survival
        from longstab.results.names import named_columns

        ds, name, own = self._focus(representation, own)
        return named_columns(survival(ds, times, name, level, covariates, **own), ds)

    def _focus(self, representation: str | None, own: dict[str, Any]) -> tuple[xr.Dataset, str, dict[str, Any]]:
        """Where there are several clusterers, ``clusterer=`` names one. Otherwise it is an object to stand in."""
        from longstab.results.partition import focus

        rest = dict(own)
        picks = "clusterer" in self._ds.coords and isinstance(own.get("clusterer"), str)
        return *focus(self._ds, representation, rest.pop("clusterer") if picks else None), rest
