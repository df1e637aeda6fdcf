"""Risk sets with Efron's ties, and the score residuals of a Cox fit, for which statsmodels gives Breslow's."""

from __future__ import annotations

import numpy as np

from longstab._typing import Floats, Ints


class Steps:
    """The d events at one time count as d steps. At step l, each of those d subjects is still at risk by 1 − l / d.

    Every array has a second axis of columns.
    """

    def __init__(self, time: Floats, event: Floats) -> None:
        self.event, self.rank = event, np.unique(time, return_inverse=True)[1]
        self.step = np.sort(self.rank[event > 0])  # The time of each step.
        self.ties = np.bincount(self.step)[self.step, None]
        self.gone = (np.arange(len(self.step)) - np.searchsorted(self.step, self.step))[:, None] / self.ties

    def _by_time(self, index: Ints, values: Floats) -> Floats:
        return np.column_stack([np.bincount(index, column, len(self.rank)) for column in values.T])

    def at_risk(self, values: Floats) -> Floats:
        """For each step, the total of the values of the subjects at risk."""
        from_then_on = self._by_time(self.rank, values)[::-1].cumsum(axis=0)[::-1]
        ending = self._by_time(self.rank, self.event[:, None] * values)
        return from_then_on[self.step] - self.gone * ending[self.step]

    def accumulated(self, values: Floats) -> Floats:
        """For each subject, the total of the values of the steps at which it is at risk."""
        spared = self.event[:, None] * self._by_time(self.step, self.gone * values)[self.rank]
        return self._by_time(self.step, values).cumsum(axis=0)[self.rank] - spared

    def mean_weight(self, weights: Floats) -> Floats:
        """For each step, the mean of ``weights[subject]`` over the events at its time."""
        return self._by_time(self.rank, (self.event * weights)[:, None])[self.step] / self.ties

    def at_event(self, values: Floats) -> Floats:
        """For each subject, the mean of the values of the steps at its event; 0 if it has none."""
        return self.event[:, None] * self._by_time(self.step, values / self.ties)[self.rank]

    def martingale(self) -> Floats:
        """Each subject's events less those expected under one hazard for all."""
        return self.event - self.accumulated(1 / self.at_risk(np.ones((len(self.rank), 1))))[:, 0]


def score_residuals(time: Floats, event: Floats, x: Floats, beta: Floats) -> Floats:
    """Each subject's part of the score, subject × column, as ``residuals(coxph(...), "score")`` gives it in R."""
    steps, eta = Steps(time, event), x @ beta
    risk = np.exp(eta - eta.max())[:, None]
    remaining = steps.at_risk(risk * np.column_stack([np.ones(len(x)), x]))
    means = remaining / remaining[:, :1]  # 1, then the mean of x among those at risk
    expected = risk * steps.accumulated(means / remaining[:, :1])
    observed = event[:, None] * x - steps.at_event(means[:, 1:])
    return observed - (x * expected[:, :1] - expected[:, 1:])
