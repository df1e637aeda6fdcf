"""A joint model's findings on its event: as variables of a result, back from them, and in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from longstab._typing import Floats, Ints
from longstab.growth.event.findings import EventFindings, ScoreTest
from longstab.results.text import listed, p_phrase

LEVEL = 0.05
TEST = ("event_statistic", "event_freedom", "event_p_value")
NOT_CLAIMED = "The classes may be manufactured by the event, and are not claimed"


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


def doubts(names: Sequence[str], p_values: Floats, gains: Floats) -> Iterator[str]:
    """Whether the classes of these fits could be the event's work. Either finding is enough to withhold them."""
    tests = listed(f"{p_phrase(p)} in {name}" for name, p in zip(names, p_values, strict=True))
    alone = listed(name for name, gain in zip(names, gains, strict=True) if not gain > 0)
    rejected = (p_values <= LEVEL).any()
    if rejected:
        yield f"{NOT_CLAIMED}: within classes, the hazard follows a subject's own trajectory (score test, {tests})."
    else:
        yield f"A score test finds no link between the event and a subject's own trajectory within classes ({tests})."
    if alone:
        lead = "Besides," if rejected else f"{NOT_CLAIMED} all the same: that test can miss a link, and"
        yield f"{lead} without the event BIC prefers one class ({alone})."


def is_doubted(fit: xr.Dataset) -> bool:
    """Whether `doubts` withholds the classes of one fit."""
    if "event_p_value" not in fit or fit.sizes["cluster"] < 2:
        return False
    return bool(fit["event_p_value"] <= LEVEL or not fit["bic_gain_without_event"] > 0)


def event_notes(ds: xr.Dataset) -> Iterator[str]:
    """For a result of `fit` or `stability`, or one representation of it."""
    if "event_p_value" not in ds:
        return
    names, p_values = np.atleast_1d(ds["representation"]).tolist(), np.atleast_1d(ds["event_p_value"])
    if ds.sizes["cluster"] > 1:
        yield from doubts(names, p_values, np.atleast_1d(ds["bic_gain_without_event"]))
    elif p_values[0] <= LEVEL:
        yield (
            f"The hazard follows a subject's own trajectory (score test, {p_phrase(p_values[0])}), which one class "
            "cannot describe. More classes will fit better even if there are none."
        )


def event_used(predicted: xr.Dataset) -> Iterator[str]:
    if predicted.get("event_used"):
        yield "Their events and times at risk were used, together with their visits."
    elif "event_used" in predicted:
        yield "The event was not used. With use_event=True, events and times at risk count towards the classes."
