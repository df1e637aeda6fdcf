"""The test for a gap against one control, and how often it rejects panels with classes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from longstab._typing import Floats
from longstab.engine.repeatability import Budget
from longstab.null_models.panels import GAPS, POWER, ControlSimulator, PanelKey, Source, panel_keys
from longstab.resampling.scheduler import Plan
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


def rejections(
    simulator: ControlSimulator, sources: Sequence[Source], controls: Sequence[Floats], n_panels: int
) -> Plan[Floats]:
    """``[source, panel]``: 1 where the test against these controls' gaps rejects.

    A source whose first panels all agree has NaN for the others.
    """
    # A Monte Carlo test uses all of its level only with 19, 39, 59 or so on controls.
    step = round(1 / LEVEL)
    nulls = [each[: (len(each) + 1) // step * step - 1] if len(each) >= step else each for each in controls]
    most = POWER_PANELS * n_panels
    found, first = np.full((len(sources), most), np.nan), min(max(UNANIMOUS, n_panels), most)
    for numbers in range(first), range(first, most):
        is_open = np.ptp(found[:, :first], axis=1) != 0
        if panels := [each for each in panel_keys(POWER, sources, numbers) if is_open[each.place]]:
            for panel, gaps in zip(panels, (yield from simulator.gaps(panels)), strict=True):
                found[panel.place, panel.number] = all(p_values(gaps, null).min() <= LEVEL for null in nulls)
    return found
