"""Controls whose hazard follows the scores."""

from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from panels import COLUMNS, dying
from scipy import special, stats

import longstab
from longstab.engine import Options, specify
from longstab.null_models.panels import ControlSimulator
from longstab.null_models.population import Hazard

JOINT = {"clusterer": longstab.GrowthMixture(event=("end", "died")), "representations": "ols", **COLUMNS}


def test_each_deal_has_the_probability_that_the_hazard_gives_it():
    scores, baseline, event = np.array([[-1.0], [0.2], [0.9]]), np.array([0.2, 1.0, 1.5]), np.array([1.0, 1, 0])
    hazard, rng, deals = Hazard(np.ones(1), baseline, event), np.random.default_rng(0), list(permutations(range(3)))
    exact = special.softmax([event @ scores[deal, 0] - baseline @ np.exp(scores[deal, 0]) for deal in deals])
    counts = Counter(tuple(hazard.deal(scores, None, rng)) for _ in range(600))
    assert stats.chisquare([counts[deal] for deal in deals], 600 * exact).pvalue > 0.001


def test_scores_stay_in_their_groups():
    rng, groups = np.random.default_rng(0), np.arange(41) % 7
    held = Hazard(np.ones(1), rng.random(41), np.ones(41)).deal(rng.normal(size=(41, 2)), groups, rng)
    np.testing.assert_array_equal(groups[held], groups)
    assert sorted(held) == list(range(41)) != list(held)


@pytest.mark.slow
@pytest.mark.parametrize("link", [0, 1.5])
def test_panels_keep_the_link_between_the_curves_and_the_event(link):
    frame = dying(0, n=800, link=link)
    population = ControlSimulator.of({2: specify(frame, Options(**JOINT), 2)}, 0).population

    def excess(y):
        """Of those who will die, at the fourth visit. Its standard error is about 0.11."""
        at = (frame.time == 3).to_numpy()
        return y[at & frame.died].mean() - y[at & ~frame.died].mean()

    (panels,) = population.continuous("gaussian", [np.random.default_rng(seed) for seed in range(10)])
    assert np.mean([excess(y) for y in panels]) == pytest.approx(excess(frame.y.to_numpy()), abs=0.25)


def test_controls_say_that_they_keep_the_events():
    sizes = {"n_controls": 19, "n_boot": 2, "n_panels": 1, "separations": [6], "shares": [0.5]}
    ds = longstab.controls(dying(0, n=100, link=1.5), k=2, rng=0, n_jobs=1, **sizes, **JOINT)
    assert "events, with a hazard that follows the curves" in ds.longstab.summary()
    assert not ds.n_failed.any()
