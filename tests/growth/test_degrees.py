"""A degree for each class, against a general optimiser that tries every assignment."""

import shlex
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import longstab
from longstab import GrowthMixture
from longstab.api.stored import FittedModels
from longstab.cli import main

CALL = {"id": "id", "time": "time", "y": "y", "screen_outliers": False, "rng": 0}
TIMES = np.linspace(1, 3, 6)
CURVES = np.array([[0.3, 0, 0], [4.5, -1.2, 0], [-3.5, 6, -1.4]])  # Of degrees 0, 1 and 2, in that order of size.
GROUP = np.repeat([0, 1, 2], [70, 50, 30])
DRAW = {"normal": lambda eta, rng: rng.normal(eta, 0.6), "poisson": lambda eta, rng: rng.poisson(np.exp(eta))}


def panel(family="normal", spread=0.0, seed=0):
    rng = np.random.default_rng(seed)
    effects = spread * rng.normal(size=(len(GROUP), 2)) @ [np.ones(6), TIMES - 2]
    y = DRAW[family](CURVES[GROUP] @ np.vander(TIMES, 3, increasing=True).T + effects, rng)
    subject = np.arange(len(GROUP)).repeat(6)
    return pd.DataFrame(
        {"id": subject, "time": np.tile(TIMES, len(GROUP)), "y": y.ravel(), "x": rng.normal(size=y.size)}
    )


def fit(frame, degrees=(2, 1, 0), random="none", family="normal", **options):
    model = GrowthMixture(random, degrees=degrees)
    return longstab.fit(frame, **CALL | {"k": len(degrees), "clusterer": model, "family": family} | options)


def degrees_of(model):
    return (model.longstab.parameters().query("part == 'curve'").groupby("cluster").size() - 1).tolist()


@pytest.mark.slow
@pytest.mark.parametrize(("family", "degrees"), [("normal", (2, 1, 0)), ("normal", (1, 1, 0)), ("poisson", (0, 1, 1))])
def test_it_reaches_the_best_of_all_assignments(family, degrees):
    frame = panel(family)
    y, powers = frame.y.to_numpy().reshape(-1, 1, 6), np.vander(TIMES - 2, 3, increasing=True)

    def maximum(order):
        free = np.arange(3) <= np.array(order)[:, None]

        def loss(numbers):
            eta = (numbers[:9].reshape(3, 3) * free) @ powers.T
            rows = (
                stats.poisson.logpmf(y, np.exp(eta)) if family == "poisson" else stats.norm.logpdf(y, eta, numbers[11])
            )
            return -special.logsumexp(rows.sum(axis=2) + special.log_softmax([0, *numbers[9:11]]), axis=1).mean()

        start = np.linalg.lstsq(powers, np.vander(TIMES, 3, increasing=True) @ CURVES.T)[0].T
        return -len(y) * optimize.minimize(loss, [*start.ravel(), 0, 0, 1], method="L-BFGS-B").fun

    model = fit(frame, degrees, family=family)
    assert model.log_likelihood.item() == pytest.approx(max(map(maximum, set(permutations(degrees)))), abs=0.01)
    assert model.n_parameters == sum(degrees) + 5 + (family == "normal") == len(model.longstab.parameters())


@pytest.mark.slow
@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_with_random_slopes_and_a_covariate_it_is_a_maximum_and_a_flat_class_stays_flat(family):
    model = fit(panel(family, spread=0.2), (0, 2, 1), "line", family, covariates="x")
    assert degrees_of(model) == [0, 1, 2]
    assert (model.longstab.parameters().flag == "").all()
    stored = FittedModels(model)
    fitted = stored.reference("quadratic")
    likelihood = stored.method("quadratic").bind(stored.analysis.data, stored.analysis.everyone).likelihood(fitted)
    scores = likelihood.scores()
    assert scores.shape[1] == model.n_parameters
    assert (np.abs(scores.sum(axis=0)) < 0.05 * np.linalg.norm(scores, axis=0)).all()
    assert not fitted["class_mean"][0, 0, 1:3].any()


@pytest.mark.slow
def test_replicates_are_matched_by_their_members_and_a_saved_result_keeps_the_degrees(tmp_path):
    model = GrowthMixture("none", degrees=(2, 1, 0))
    ds = longstab.stability(panel(), **CALL, k=3, clusterer=model, family="normal", n_boot=20)
    assert ds.representation.values.tolist() == ["quadratic"]
    assert (ds.boot_labels == ds.labels).mean() > 0.98
    table = ds.longstab.parameters().query("part == 'curve'")
    assert table.replicate_sd.div(table.se).between(0.5, 2).all()
    ds.longstab.save(tmp_path / "model.nc", data=False)
    assert degrees_of(longstab.load(tmp_path / "model.nc")) == [0, 1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"degrees": (4, 1)}, "from 0 to 3 for each class"),
        ({"degrees": "21"}, "from 0 to 3 for each class"),
        ({"k": 2}, "is for 3 classes, not for k=2"),
        ({"representation": "ols"}, "Use the representation 'quadratic'"),
        ({"representation": "bspline"}, "needs a polynomial in time"),
    ],
)
def test_what_does_not_suit_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fit(panel(), **options)


@pytest.mark.slow
def test_the_command_line_takes_them(tmp_path):
    panel().to_csv(file := tmp_path / "panel.csv", index=False)
    model = "-k 3 --clusterer group_based --degrees 2 1 0"
    main(shlex.split(f"fit {file} --id id --time time --y y {model} --out {tmp_path}/out"))
    assert degrees_of(longstab.load(tmp_path / "out/result.nc")) == [0, 1, 2]
