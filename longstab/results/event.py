"""A joint model's findings on its event: as variables of a result, and back."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import xarray as xr

from longstab._typing import Floats, Ints
from longstab.growth.event.findings import EventFindings, ScoreTest

TEST = ("event_statistic", "event_freedom", "event_p_value")


def event_arrays(findings: Sequence[EventFindings | None], former: Ints) -> dict[str, Floats]:
    """Of the fits on all subjects, whose clusters had the numbers ``former[representation]``."""
    if not (found := [each for each in findings if each]):
        return {}
    return {
        "survival_time": found[0].times,
        "class_survival": np.stack([each.survival[old] for each, old in zip(found, former, strict=True)]),
        "bic_gain_without_event": np.array([each.gain_without for each in found]),
        **dict(zip(TEST, np.transpose([each.test for each in found]), strict=True)),
    }


def read_event(ds: xr.Dataset, m: int) -> EventFindings | None:
    if "class_survival" not in ds:
        return None
    test, gain = ScoreTest(*(ds[name].values[m] for name in TEST)), ds["bic_gain_without_event"].values[m]
    return EventFindings(ds["survival_time"].values, ds["class_survival"].values[m], test, gain)
