"""A fitted model and single subjects: how it fits their visits, what lies ahead, and new ones like them."""

from __future__ import annotations

from typing import Any

import pandas as pd

from longstab._typing import Seed
from longstab.accessor.estimates import Estimates


class Subjects(Estimates):
    def residuals(self, representation: str | None = None, *, rng: Seed = 0, **own: Any) -> pd.DataFrame:
        """Each visit's place in the model's prediction from the same subject's earlier visits.

        Under a right model these quantiles are independent and uniform, even if dropout follows earlier values. A
        method that is no model of the visits has only curves: its quantile is that of the value's distance from its
        class's curve, in a normal distribution with that class's SD.

        Parameters
        ----------
        representation, **own
            As in `parameters`.
        rng : int or numpy.random.Generator, default 0
            Spreads a count, a grade or a value at a floor evenly over the quantiles that it spans.

        Returns
        -------
        pandas.DataFrame
            With ``id``, ``time``, ``outcome`` and ``quantile``.

        Examples
        --------
        >>> import longstab
        >>> sleep = longstab.datasets.sleepstudy()
        >>> model = longstab.fit(sleep, id="subject", time="days", y="reaction", k=1, clusterer="growth")
        >>> model.longstab.residuals().shape
        (180, 4)
        """
        from longstab.api.residuals import residuals

        ds, name, own = self._focus(representation, own)
        return residuals(ds, name, rng, **own)

    def plot_fit(self, representation: str | None = None, *, outcome: Any = None, ax: Any = None, **own: Any) -> Any:
        """Where the model misses the level, the spread, the tails or the serial pattern of each class's visits.

        It shows the `residuals` given each class, on the normal scale, weighted by the subjects' posteriors. `ax` takes
        four Axes for each outcome. The rest is as in `plot_classes`.

        Examples
        --------
        >>> import longstab
        >>> model = longstab.fit(longstab.datasets.chickweight(), id="chick", time="day", y="weight", k=2, rng=0)
        >>> [panel.get_title() for panel in model.longstab.plot_fit()]
        ['Level', 'Spread', 'Tails', 'Serial pattern']
        """
        from longstab.plotting.fit import plot_fit

        return plot_fit(self._ds, representation, outcome, ax, **own)

    def forecast(
        self,
        new_data: Any,
        times: Any = None,
        level: float = 0.95,
        *,
        representation: str | None = None,
        use_event: bool = False,
        check: bool = True,
        **columns: Any,
    ) -> pd.DataFrame:
        """Subjects' values at other times, given their visits so far, under a growth mixture.

        The interval is for a new measurement. It allows for the doubt about the subject's class and own curve, and for
        the noise. It takes the model's parameters as known, and the subject as still there to be measured.

        Parameters
        ----------
        new_data : DataFrame or array
            The visits so far, as for `predict`. A row with a missing outcome supplies the covariates, exposure or
            trials at its time. Those that never change within a subject need no such rows.
        times : array, optional
            As in `curves`. The default is the times of those rows, which may differ between subjects.
        level : float, default 0.95
        representation, use_event, check, **columns
            As in `parameters` and `predict`.

        Returns
        -------
        pandas.DataFrame
            With ``id``, ``time``, ``estimate``, ``low`` and ``high``, and ``outcome`` if there are several. The
            estimate is the mean, or the median for a skewed or bounded outcome. ``attrs["left_out"]`` says who has
            none, and why.

        Examples
        --------
        >>> import longstab
        >>> sleep = longstab.datasets.sleepstudy()
        >>> call = {"id": "subject", "time": "days", "y": "reaction", "representation": "ols", "family": "normal"}
        >>> model = longstab.fit(sleep, **call, k=1, clusterer="growth")
        >>> model.longstab.forecast(sleep.query("subject == 308 and days < 5"), [9]).round()
            id  time  estimate    low   high
        0  308     9     401.0  318.0  484.0
        """
        from longstab.api.forecasting import forecast

        ds, name, columns = self._focus(representation, columns)
        return forecast(ds, new_data, times, name, level, use_event, check, **columns)

    def plot_forecast(
        self,
        new_data: Any,
        times: Any = None,
        level: float = 0.95,
        *,
        representation: str | None = None,
        use_event: bool = False,
        ax: Any = None,
        **columns: Any,
    ) -> Any:
        """One subject's visits so far, the classes' curves and probabilities, and the band of `forecast`.

        Without `times` or rows to forecast, the band runs on for a third of the model's follow-up.

        Examples
        --------
        >>> import longstab
        >>> visits = longstab.datasets.pbcseq()
        >>> model = longstab.fit(visits, id="id", time="years", y="log_bili", k=2, clusterer="growth", rng=0)
        >>> model.longstab.plot_forecast(visits.query("id == 2 and years < 3")).get_ylabel()
        'log_bili'
        """
        from longstab.plotting.beyond import plot_forecast

        ds, name, columns = self._focus(representation, columns)
        return plot_forecast(ds, new_data, times, name, level, ax, use_event, **columns)

    def risk(
        self,
        new_data: Any,
        landmark: float,
        horizon: float,
        level: float = 0.95,
        *,
        representation: str | None = None,
        check: bool = True,
        **columns: Any,
    ) -> pd.DataFrame:
        """Under ``GrowthMixture(event=)``, the chance of the event within `horizon` after `landmark`.

        It is for a subject who is free of events at the landmark, from the visits up to then. Later visits and the
        event's own columns are not used. The visits and the event must be timed on one clock.

        Parameters
        ----------
        new_data : DataFrame or array
            As for `predict`.
        landmark, horizon : float
            With 2 and 5, the risk is that of an event between the times 2 and 7, as in lcmm's ``dynpred``.
        level : float, default 0.95
            Of the confidence interval, which comes from the standard errors of the fit.
        representation, check, **columns
            As in `parameters` and `predict`.

        Returns
        -------
        pandas.DataFrame
            With ``id``, ``cause``, ``risk``, ``low`` and ``high``. ``attrs["left_out"]`` says who has none, and why.

        Examples
        --------
        >>> import longstab
        >>> visits = longstab.datasets.pbcseq().eval("died = status == 2").eval("end = futime / 365.25")
        >>> joint = longstab.GrowthMixture(event=("end", "died"))
        >>> model = longstab.fit(visits, id="id", time="years", y="log_bili", k=2, clusterer=joint, rng=0)
        >>> list(model.longstab.risk(visits[visits["end"] > 2], landmark=2, horizon=5))
        ['id', 'cause', 'risk', 'low', 'high']
        """
        from longstab.api.forecasting import risk

        ds, name, columns = self._focus(representation, columns)
        return risk(ds, new_data, landmark, horizon, name, level, check, **columns)

    def simulate(
        self, n: int | None = None, *, times: Any = None, representation: str | None = None, rng: Seed = None
    ) -> pd.DataFrame:
        """New subjects from a growth mixture. With `longstab.study`, this plans the next sample.

        Each has the visits, the covariates and any event of a fitted subject who is drawn at random, and a new class
        and new values. A fitted model flatters its own separation, so real classes will be somewhat harder to find.

        Parameters
        ----------
        n : int, optional
            The number of subjects. The default is as many as were fitted.
        times : array, optional
            Visits at these times for everyone instead. A model that was saved without its data needs them.
        representation : str, optional
            As in `parameters`.
        rng : int or numpy.random.Generator, optional

        Returns
        -------
        pandas.DataFrame
            A long frame with the model's column names, times as numbers, and the true class as ``group``.

        Examples
        --------
        >>> import longstab
        >>> visits = longstab.datasets.pbcseq()
        >>> model = longstab.fit(visits, id="id", time="years", y="log_bili", k=2, clusterer="growth", rng=0)
        >>> list(model.longstab.simulate(n=500, rng=0))
        ['id', 'years', 'log_bili', 'group']
        """
        from longstab.api.sampling import simulate

        ds, name, _ = self._focus(representation, {})
        return simulate(ds, name, n, times, rng)
