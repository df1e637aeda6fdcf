from dataclasses import replace

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from longstab.families import Normal
from longstab.panel import make_panel
from longstab.results.means import observed_means


@given(st.integers(0, 1000), st.booleans())
def test_means_are_weighted_by_posterior_and_survey_weight_without_the_outliers(seed, has_posterior):
    rng = np.random.default_rng(seed)
    visits = pd.DataFrame({"id": np.arange(80) % 10, "time": rng.integers(0, 5, 80), "y": rng.normal(size=80)})
    panel = replace(make_panel(visits, id="id", time="time", y="y"), weights=rng.uniform(0.5, 2, 10))
    posterior, fitted = rng.dirichlet([1, 1, 1], 10), np.arange(10) != 3
    labels = posterior.argmax(axis=1)
    means = observed_means(panel, [Normal()], 3, labels, posterior if has_posterior else None, fitted)
    for point, (time, seen) in enumerate(visits[visits.id != 3].groupby("time")):
        for cluster in range(3):
            members = labels[seen.id] == cluster
            weights = panel.weights[seen.id] * (posterior[seen.id, cluster] if has_posterior else members)
            expected = (time, np.average(seen.y, weights=weights)) if members.any() else (np.nan, np.nan)
            np.testing.assert_allclose([each[cluster, 0, point] for each in means[:2]], expected)
            assert means.n_members[cluster, 0, point] == seen.id[members].nunique()


def test_irregular_visits_fall_in_bins_of_equal_size_after_a_shared_baseline():
    time = np.append(np.zeros(21), np.random.default_rng(0).exponential(size=99))
    panel = make_panel(pd.DataFrame({"id": range(120), "time": time, "y": time**2}), id="id", time="time", y="y")
    means = observed_means(panel, [Normal()], 1, np.zeros(120, int), None, np.ones(120, bool))
    bins = np.sort(time)[21:].reshape(11, 9)
    np.testing.assert_allclose(means.time[0, 0, 1:12], bins.mean(axis=1))
    np.testing.assert_allclose(means.value[0, 0, 1:12], (bins**2).mean(axis=1))
    assert means.n_members[0, 0].tolist() == [21] + [9] * 11 + [0] * 12
