"""What every clusterer must do. Add a new one to SPECS."""

import json

import numpy as np
import pytest
from panels import COLUMNS
from sklearn import cluster, mixture
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from longstab import Estimator, GaussianMixture, GrowthMixture, KMeans
from longstab.engine import specify
from longstab.simulate import classes
from longstab.specs import from_record

SPECS = [
    *(GaussianMixture(structure) for structure in ("EII", "VII", "EEI", "VVI", "EEE", "VVV", "VEV")),
    *(GrowthMixture(random) for random in ("none", "intercept", "all")),
    GrowthMixture(covariance="class", residual="class"),
    *(KMeans(metric=metric) for metric in ("curve", "coefficients", "standardized")),
    Estimator(mixture.GaussianMixture(5)),
    Estimator(cluster.AgglomerativeClustering()),
    Estimator(make_pipeline(StandardScaler(), cluster.AgglomerativeClustering()), assign="centroid"),
]
pytestmark = pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.describe())
N = 90
FRAME = classes(n=N, separation=0, shares=(1, 1, 1), rng=0).eval("y = y + 6 * group * (1 + time)")
COUNTS = 1.0 * np.random.default_rng(99).multinomial(N, np.ones(N) / N, 4)
SEEDS = np.arange(4, dtype=np.uint64)


def fit(spec, rows=slice(None), k=3, frame=FRAME, y=None):
    encoder = specify(frame, k=2, representations="ols", **COLUMNS).encoders["ols"]
    return spec.fit(encoder.features(COUNTS[rows], y), COUNTS[rows], k, SEEDS[rows])


def test_it_finds_clear_classes_and_assigns_the_undrawn(spec):
    result, truth = fit(spec), FRAME.groupby("id").group.first()
    assert [adjusted_rand_score(truth, labels) for labels in result.labels] == [1] * 4
    assert not result.status.any()
    np.testing.assert_allclose(result.shares[0], np.bincount(result.labels[0], COUNTS[0]) / N, atol=1e-6)
    starts = FRAME.query("time == 0").y
    means = [np.average(starts, weights=COUNTS[0] * (result.labels[0] == c)) for c in range(3)]
    np.testing.assert_allclose(result.curves[0, :, 0, 0], means, atol=0.1)


def test_a_fit_depends_on_its_own_draw_and_seed_alone(spec):
    noise = classes(n=N, separation=0, rng=1)
    batch, alone = fit(spec, frame=noise), fit(spec, slice(3, 4), frame=noise)
    np.testing.assert_array_equal(batch.labels[3], alone.labels[0])
    np.testing.assert_array_equal(batch.curves[3], alone.curves[0])
    drawn = COUNTS[3] > 0
    moved = fit(spec, slice(3, 4), frame=noise, y=[(noise.y + 50 * ~drawn[noise.id]).to_numpy()[None]])
    np.testing.assert_array_equal(moved.labels[0, drawn], alone.labels[0, drawn])


def test_one_cluster(spec):
    assert not fit(spec, k=1).labels.any()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_fewer_distinct_subjects_than_clusters(spec):
    for distinct in 1, 2:
        level = (FRAME.id % distinct).to_numpy(float)
        labels = fit(spec, y=[level[None]]).labels
        assert labels.min() >= 0
        assert labels.max() < 3
        if not isinstance(spec, Estimator):
            assert adjusted_rand_score(np.arange(N) % distinct, labels[0]) == 1


def test_it_is_rebuilt_from_json(spec):
    assert from_record(json.loads(json.dumps(spec.record()))).record() == spec.record()
