"""Score residuals of a Cox fit with Efron's ties. statsmodels gives Breslow's even for such a fit."""

from __future__ import annotations

import numpy as np

from longstab._typing import Floats, Ints


def _totals(index: Ints, values: Floats, size: int) -> Floats:
    return np.column_stack([np.bincount(index, column, size) for column in values.T])


def score_residuals(time: Floats, event: Floats, x: Floats, beta: Floats) -> Floats:
    """Each subject's part of the score, subject × column, as ``residuals(coxph(...), "score")`` gives it in R.

    The d events at one time count as d steps. At step l, each of those d subjects is still at risk by 1 − l / d.
    """
    distinct, rank = np.unique(time, return_inverse=True)
    size, eta = len(distinct), x @ beta
    risk = np.exp(eta - eta.max())[:, None]
    moments = risk * np.column_stack([np.ones(len(x)), x])
    at_risk = _totals(rank, moments, size)[::-1].cumsum(axis=0)[::-1]
    ending = _totals(rank, event[:, None] * moments, size)

    step = np.sort(rank[event > 0])  # The time of each step.
    ties = np.bincount(step)[step, None]
    gone = (np.arange(len(step)) - np.searchsorted(step, step))[:, None] / ties
    remaining = at_risk[step] - gone * ending[step]
    means = remaining / remaining[:, :1]  # 1, then the mean of x among those at risk
    hazard = means / remaining[:, :1]

    spared = event[:, None] * _totals(step, gone * hazard, size)[rank]
    expected = risk * (_totals(step, hazard, size).cumsum(axis=0)[rank] - spared)
    observed = event[:, None] * (x - _totals(step, means[:, 1:] / ties, size)[rank])
    return observed - (x * expected[:, :1] - expected[:, 1:])
