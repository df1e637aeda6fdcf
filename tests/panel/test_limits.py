"""Panels past the stated limits are refused before any work."""

import numpy as np
import pandas as pd
import pytest

from longstab.panel import make_panel


def test_twenty_outcomes_are_taken_and_one_more_is_refused():
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 21))).add_prefix("y")
    frame = values.assign(id=np.arange(12) // 3, time=np.arange(12) % 3)
    assert len(make_panel(frame, id="id", time="time", y=list(values)[:20]).outcomes) == 20
    with pytest.raises(ValueError, match="21 outcomes, and the limit is 20"):
        make_panel(frame, id="id", time="time", y=list(values))


def test_a_subject_with_too_many_rows_is_named():
    rows = np.arange(100_003)
    frame = pd.DataFrame({"id": np.where(rows < 2, "a", "b"), "time": rows, "y": np.sin(rows)})
    assert make_panel(frame[:-1], id="id", time="time", y="y").n_subjects == 2
    with pytest.raises(ValueError, match="'b' has 100,001 rows, and the limit is 100,000"):
        make_panel(frame, id="id", time="time", y="y")
