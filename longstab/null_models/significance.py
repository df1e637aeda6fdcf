"""The test for a gap, the choice between it and the likelihood test, and how often either finds classes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from longstab._typing import Floats
from longstab.engine import Analysis
from longstab.engine.repeatability import Budget
from longstab.null_models import likelihood
from longstab.null_models.panels import GAPS, POWER, ControlSimulator, Judge, PanelKey, Source, gaps_of, panel_keys
from longstab.resampling.scheduler import Plan, Scheduler
from longstab.statistics.sequential import LEVEL, SequentialTest, n_reaching, p_values

POWER_CONTROLS = 99  # Panels of each continuous control, at least, against which the discrete ones are tested.
POWER_PANELS = 8  # Times n_panels: a gap costs far less than a clustering.
UNANIMOUS = 14  # If all of so many panels are found, the power is above 0.8 at the 5 % level.


def against(simulator: ControlSimulator, control: str, observed: Floats, budget: Budget) -> Plan[tuple[Floats, Floats]]:
    """Each representation's p-value against one control, and that control's gaps."""
    place = list(simulator.population.shapes).index(control)
    tally, gaps = SequentialTest(budget.most), np.empty((0, len(observed)))
    while (size := max(tally.next_size(), budget.least)) > len(gaps):
        more = yield from simulator.gaps([PanelKey(GAPS, place, control, each) for each in range(len(gaps), size)])
        gaps = np.vstack([gaps, more])
        tally.counts += [n_reaching(observed, gaps[: count + 1]) for count in range(len(tally.counts), size)]
    return tally.p_value, gaps[: max(tally.n_samples.max(), budget.least)]


def by_gap(simulator: ControlSimulator, controls: Sequence[Floats]) -> Judge:
    """The test against these controls' gaps."""
    # A Monte Carlo test uses all of its level only with 19, 39, 59 or so on controls.
    step = round(1 / LEVEL)
    nulls = [each[: (len(each) + 1) // step * step - 1] if len(each) >= step else each for each in controls]

    def judge(panels: Sequence[PanelKey]) -> Plan[Sequence[bool]]:
        gaps = yield from simulator.gaps(panels)
        return [all(p_values(own, null).min() <= LEVEL for null in nulls) for own in gaps]

    return judge


def rejections(judge: Judge, sources: Sequence[Source], n_panels: int) -> Plan[Floats]:
    """``[source, panel]``: 1 where the test rejects. A source whose first panels all agree has NaN for the others."""
    most = POWER_PANELS * n_panels
    found, first = np.full((len(sources), most), np.nan), min(max(UNANIMOUS, n_panels), most)
    for numbers in range(first), range(first, most):
        is_open = np.ptp(found[:, :first], axis=1) != 0
        if panels := [each for each in panel_keys(POWER, sources, numbers) if is_open[each.place]]:
            for panel, is_found in zip(panels, (yield from judge(panels)), strict=True):
                found[panel.place, panel.number] = is_found
    return found


def classes_test(
    analysis: Analysis,
    representation: str,
    ks: Sequence[int],
    most: int,
    scheduler: Scheduler,
    simulator: ControlSimulator | None = None,
) -> float:
    """The p-value for classes in any of these numbers, up to the analysis's k, from `most` panels a control.

    The likelihood test is of one representation. The gap is sought in all.
    """
    if likelihood.decides(analysis):
        test = likelihood.ContinuumTest.of(analysis, representation, ks, scheduler.seed)
        return float(test.run(most, scheduler)["p_value"])
    simulator = simulator or ControlSimulator.of({analysis.k: analysis}, scheduler.seed)
    gap, p_value = np.concatenate([each.gap for each in gaps_of(analysis)]), 0.0
    for name in reversed(simulator.population.shapes):  # The last are the likeliest to stand.
        if p_value <= LEVEL:
            plans = {name: against(simulator, name, gap, Budget(0, most))}
            adjusted, _ = scheduler.run(simulator.perform, plans)[name]
            p_value = max(p_value, adjusted.min())
    return p_value
