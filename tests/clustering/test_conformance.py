"""What every clusterer must do. Add a new one to SPECS."""

import json

import numpy as np
import pytest
from panels import COLUMNS, search, specified
from sklearn import cluster, mixture
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from longstab import Estimator, GaussianMixture, GrowthMixture, KMeans
from longstab.panel import make_panel
from longstab.parameters import Layout
from longstab.representations import visits_of, with_values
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
NOISE = classes(n=N, separation=0, rng=1)
GRID = np.linspace(0, 1, 5)[None]


def fit(spec, rows=slice(None), k=3, frame=FRAME, y=None):
    analysis = specified(frame, representations="ols", clusterer=spec, **COLUMNS)
    bound = analysis.methods["ols"].bind(with_values(analysis.data, y), COUNTS[rows])
    return bound.fit(k, search(*range(4)[rows]))


def curves(result):
    return result.method.curves(result.parameters, GRID)


def assigned(result, frame):
    """By the parameters as a file would give them back, where they are numbers."""
    parameters = result.parameters
    if not isinstance(result.method.clusterer, Estimator):
        layout = Layout.of(parameters)
        parameters = layout.unpack(layout.pack(parameters, len(result.labels)))
    return result.method.assign(parameters, visits_of(make_panel(frame, **COLUMNS)))


def test_it_finds_clear_classes_and_assigns_the_undrawn(spec):
    result, truth = fit(spec), FRAME.groupby("id").group.first()
    assert [adjusted_rand_score(truth, labels) for labels in result.labels] == [1] * 4
    assert not result.status.any()
    np.testing.assert_allclose(result.shares[0], np.bincount(result.labels[0], COUNTS[0]) / N, atol=1e-6)
    starts = FRAME.query("time == 0").y
    means = [np.average(starts, weights=COUNTS[0] * (result.labels[0] == c)) for c in range(3)]
    np.testing.assert_allclose(curves(result)[0, :, 0, 0], means, atol=0.1)


@pytest.mark.slow
def test_a_fit_depends_on_its_own_draw_and_seed_alone(spec):
    batch, alone = fit(spec, frame=NOISE), fit(spec, slice(3, 4), frame=NOISE)
    np.testing.assert_array_equal(batch.labels[3], alone.labels[0])
    np.testing.assert_array_equal(curves(batch)[3], curves(alone)[0])
    drawn = COUNTS[3] > 0
    moved = fit(spec, slice(3, 4), frame=NOISE, y=[(NOISE.y + 50 * ~drawn[NOISE.id]).to_numpy()[None]])
    np.testing.assert_array_equal(moved.labels[0, drawn], alone.labels[0, drawn])


def test_the_parameters_give_the_fitted_subjects_their_labels(spec):
    result = fit(spec, frame=NOISE)
    # Under assign="centroid", the drawn subjects keep the estimator's labels even where another mean is nearer.
    ruled = COUNTS == 0 if getattr(spec, "assign", None) == "centroid" else ...
    np.testing.assert_array_equal(assigned(result, NOISE).argmax(axis=2)[ruled], result.labels[ruled])


def test_new_subjects_alone_get_what_they_get_among_others(spec):
    result, new = fit(spec, frame=NOISE), classes(n=40, separation=0, keep=(3, 8), jitter=0.3, rng=2)
    together = assigned(result, new)
    assert len(np.unique(together.argmax(axis=2))) > 1
    for some in [7], [3, 20, 39]:
        np.testing.assert_allclose(assigned(result, new[new.id.isin(some)]), together[:, some], atol=1e-10)


def test_one_cluster(spec):
    assert not fit(spec, k=1).labels.any()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_fewer_distinct_subjects_than_clusters(spec):
    for distinct in 1, 2:
        level = (FRAME.id % distinct).to_numpy(float)
        result = fit(spec, y=[level[None]])
        assert result.membership.shape == (4, N, 3)
        assert result.membership.min() >= 0
        np.testing.assert_allclose(result.membership.sum(axis=2), 1)
        for labels in result.labels:
            # An outside estimator may split subjects that are alike, but no clusterer joins those that differ.
            assert len(set(zip(labels, np.arange(N) % distinct, strict=True))) == len(set(labels))
            if not isinstance(spec, Estimator):
                assert adjusted_rand_score(np.arange(N) % distinct, labels) == 1


def test_it_is_rebuilt_from_json(spec):
    assert from_record(json.loads(json.dumps(spec.record()))).record() == spec.record()
