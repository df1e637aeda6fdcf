"""The 14 covariance structures against dense densities, their neighbours and scikit-learn. tests/r has mclust."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from panels import bound, search, specified
from scipy.linalg import expm
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, ortho_group
from sklearn.metrics import adjusted_rand_score

import longstab
from longstab.mixture.normal import AFFINE, ON_AXES, STRUCTURES, NormalPart
from longstab.mixture.search import Search
from longstab.mixture.shares import SharesPart


def classes(structure, d=3, n=240, k=2, rng=0, apart=9):
    """Subjects from a mixture that has this structure, and clearly no simpler one."""
    rng = np.random.default_rng(rng)
    axes, blocks = ortho_group.rvs(d, k, rng), []
    for c in range(k):
        volume = 2.0**c if structure[0] == "V" else 1
        shape = np.ones(d) if structure[1] == "I" else 2.5 ** np.linspace(-1, 1, d)
        shape = (np.roll(shape, c) if structure[2] != "V" else shape ** (1 + c)) if structure[1] == "V" else shape
        turn = {"I": np.eye(d), "E": axes[0], "V": axes[c]}[structure[2]]
        blocks.append(apart * c + rng.normal(size=(n // k, d)) * volume * shape @ turn)
    return np.vstack(blocks)


def features_of(data, **options):
    return bound(specified(data, clusterer="kmeans", screen_outliers=False, **options)).view


def fitted(features, structure, k=2, weights=None, **options):
    """The log-likelihood, the posterior, and the shares, means and covariances of the coefficients."""
    weights = np.ones((1, features.values.shape[1])) if weights is None else weights
    clusterer = longstab.GaussianMixture(structure, **{"prior": 0, "tol": 1e-10} | options)
    parameters, units = clusterer.fit(features, weights, k, search(0)), features.units[0]
    assert parameters["status"][0] == 0
    found = clusterer.evaluate(parameters, features)
    means = features.axes.coefficients.at(clusterer.centres(parameters))[0]
    covariances = units.T @ clusterer.covariances(parameters)[0] @ units
    return found.log_density[0] @ weights[0], found.posterior[0], (parameters["class_share"][0], means, covariances)


def log_joint(x, shares, means, covariances):
    densities = [multivariate_normal(*pair, allow_singular=True) for pair in zip(means, covariances, strict=True)]
    return np.log(shares) + np.column_stack([density.logpdf(x) for density in densities])


def moved(structure, covariances, step):
    """Covariances of the same structure, with volumes, shapes and axes moved by 1 + d + d² numbers for each class."""
    k, d, _ = covariances.shape
    step, result = step.reshape(k, -1), []
    for c, covariance in enumerate(covariances):
        volume, shape, turn = ({"I": 0 * step[0], "E": step[0], "V": step[c]}[letter] for letter in structure)
        axes = np.linalg.eigh(covariances[c if structure[2] == "V" else 0])[1] if structure[2] != "I" else np.eye(d)
        variances = np.diag(axes.T @ covariance @ axes) * np.exp(volume[0] + shape[1 : 1 + d] - shape[1 : 1 + d].mean())
        angles = turn[1 + d :].reshape(d, d)
        axes = expm(angles - angles.T) @ axes
        result.append(axes * variances @ axes.T)
    return result


@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_fit_has_its_structure_and_no_neighbour_with_it_is_likelier(structure):
    x = classes("VVV", apart=5)
    log_likelihood, posterior, (shares, means, covariances) = fitted(features_of(x), structure)
    joint = log_joint(x, shares, means, covariances)
    assert log_likelihood == pytest.approx(logsumexp(joint, axis=1).sum(), rel=1e-10)
    np.testing.assert_allclose(posterior, np.exp(joint - logsumexp(joint, axis=1, keepdims=True)), atol=1e-9)

    volumes = np.linalg.det(covariances) ** (1 / 3)
    first, second = unit = covariances / volumes[:, None, None]
    spectra = np.linalg.eigvalsh(unit)
    assert np.isclose(*volumes) == (structure[0] == "E")
    assert np.allclose(spectra, 1) == (structure[1] == "I")
    assert np.allclose(*spectra) == (structure[1] != "V")
    assert np.allclose(np.tril(unit, -1), 0) == (structure[2] == "I")
    assert np.allclose(first @ second, second @ first) == (structure[2] != "V")

    def loss(step):
        return -logsumexp(log_joint(x, shares, means, moved(structure, covariances, step)), axis=1).sum()

    assert -min(map(loss, 1e-4 * np.vstack([np.eye(26), -np.eye(26)]))) < log_likelihood + 1e-9


@pytest.mark.parametrize("structure", STRUCTURES)
def test_parameters_are_counted_as_the_rank_of_what_can_move(structure):
    covariances = fitted(features_of(classes("VVV")), structure)[2][2]
    slopes = [np.ravel(moved(structure, covariances, step) - covariances) for step in 1e-7 * np.eye(26)]
    count = SharesPart.n_parameters(2) + NormalPart.n_parameters(structure, 2, 3)
    assert count == 1 + 2 * 3 + np.linalg.matrix_rank(slopes, 1e-10)


@pytest.mark.parametrize(("ours", "theirs"), [("VVV", "full"), ("EEE", "tied"), ("VVI", "diag"), ("VII", "spherical")])
def test_the_structures_of_scikit_learn(ours, theirs):
    from sklearn.mixture import GaussianMixture

    x = classes(ours)
    other = GaussianMixture(2, covariance_type=theirs, reg_covar=0, tol=1e-12, random_state=0).fit(x)
    assert fitted(features_of(x), ours)[0] == pytest.approx(other.score(x) * len(x), rel=1e-9)


@given(st.sampled_from(STRUCTURES), st.integers(0, 10**6), st.sampled_from([0, 1]))
def test_a_fit_follows_the_maps_that_keep_its_structure(structure, seed, prior):
    rng, x = np.random.default_rng(seed), classes(structure, rng=seed, apart=25)
    matrix = np.eye(3)[rng.permutation(3)] if structure in ON_AXES else ortho_group.rvs(3, random_state=rng)
    matrix *= 10 ** rng.uniform(-6, 6)
    if structure in AFFINE + ON_AXES:
        matrix *= 10 ** rng.uniform(-0.5, 0.5, 3)
    before, after = (fitted(features_of(each), structure, prior=prior) for each in (x, (x + 100) @ matrix))
    assert after[0] + len(x) * np.linalg.slogdet(matrix)[1] == pytest.approx(before[0], abs=1e-3)
    assert adjusted_rand_score(before[1].argmax(axis=1), after[1].argmax(axis=1)) == 1


@given(st.sampled_from(STRUCTURES), st.integers(0, 10**6))
def test_a_weight_is_a_repeated_row(structure, seed):
    x = classes(structure, rng=seed, apart=25)
    counts = np.random.default_rng(seed).poisson(1, len(x))
    weighted = fitted(features_of(x), structure, weights=1.0 * counts[None])[0]
    assert weighted == pytest.approx(fitted(features_of(np.repeat(x, counts, axis=0)), structure)[0], rel=1e-7)


@pytest.mark.parametrize("metric", ["coefficients", "curve", "standardized"])
@pytest.mark.parametrize("structure", ["VII", "EVI", "VEV", "EVE", "VVV"])
@pytest.mark.parametrize("flat", [False, True])
def test_likelihood_and_parameters_are_in_the_users_units(structure, metric, flat):
    panel = longstab.simulate.classes("slope", separation=8, rng=0).eval("time = 12 * time + 3").eval("y = 40 * y")
    if flat:  # Every mean level is zero, so that intercept and slope are collinear.
        panel["y"] -= panel.groupby("id")["y"].transform("mean")
    features = features_of(panel, id="id", time="time", y="y", representations="ols")
    log_likelihood, _, parameters = fitted(features, structure, metric=metric)
    dense = logsumexp(log_joint(features.coefficients[0], *parameters), axis=1).sum()
    assert log_likelihood == pytest.approx(dense, rel=1e-8)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_features_in_a_subspace_are_fitted_there(structure):
    x = classes(structure)
    embedding = np.eye(5)[[0, 2, 3]] if structure.endswith("I") else ortho_group.rvs(5, random_state=0)[:3]
    wide = fitted(features_of(x @ embedding + 7), structure)
    assert wide[0] == pytest.approx(fitted(features_of(x), structure)[0], rel=1e-8)
    assert wide[0] == pytest.approx(logsumexp(log_joint(x @ embedding + 7, *wide[2]), axis=1).sum(), rel=1e-8)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_fit_does_not_depend_on_its_batch_whatever_the_ranks(structure):
    method = bound(specified(classes(structure), clusterer=longstab.GaussianMixture(structure), screen_outliers=False))
    values = method.view.values * np.array([[1, 1, 1], [0, 0, 0], [1, 0, 0], [0, 1, 1]])[:, None]
    weights = np.random.default_rng(0).poisson(1.0, (4, 240)) * 1.0

    def fit_to(rows):
        return replace(method, view=replace(method.view, values=values[rows]), weights=weights[rows]).fit(
            2, Search(np.array(rows))
        )

    batch = fit_to([0, 1, 2, 3])
    assert np.isfinite(batch.log_likelihood).all()
    assert fit_to([1]).n_parameters == np.ptp(batch.labels[1]) == 0
    for fit in range(4):
        alone = fit_to([fit])
        np.testing.assert_array_equal(alone.labels[0], batch.labels[fit])
        assert alone.log_likelihood[0] == pytest.approx(batch.log_likelihood[fit], rel=1e-10)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_auto_finds_the_structure_that_made_the_data(structure):
    options = {"k": 2, "screen_outliers": False, "clusterer": longstab.GaussianMixture("auto", n_starts=2)}
    analysis = specified(classes(structure, n=1000, apart=25), **options)
    assert analysis.clusterer.covariance == structure
    assert analysis.choice.reason == f"{structure} has the lowest BIC of 14 covariance structures"


def test_auto_compares_only_likelihoods_that_can_be_compared():
    x, auto = classes("VVV"), longstab.GaussianMixture("auto")
    collinear = specified(np.column_stack([x, x.sum(axis=1)]), k=2, clusterer=auto)
    assert "of 8 covariance structures" in collinear.choice.reason
    wide = specified(classes("EII", d=30, n=20), k=2, clusterer=auto)
    assert wide.choice.reason == "EII has the lowest BIC of 6 covariance structures"
    assert specified(classes("VII")[:, :1], k=2, clusterer=auto).clusterer.covariance == "VII"


def test_auto_is_chosen_once_and_recorded():
    panel, auto = longstab.simulate.classes(separation=8, rng=0), longstab.GaussianMixture("auto")
    options = {"id": "id", "time": "time", "y": "y", "k": 2, "n_boot": 5, "rng": 0, "n_jobs": 1}
    ds = longstab.stability(panel, **options, clusterer=auto)
    recorded = longstab.results.settings(ds)["clusterer"]
    assert recorded["reason"].endswith("summed over the representations")
    fixed = longstab.stability(panel, **options, clusterer=replace(auto, covariance=recorded["options"]["covariance"]))
    np.testing.assert_array_equal(ds.boot_labels, fixed.boot_labels)
