"""What "auto" chooses, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from panels import COLUMNS, RAGGED
from scipy.special import expit

import longstab
from longstab import GrowthMixture
from longstab.engine import Options, specify
from longstab.simulate import classes

TIME = np.linspace(0, 1, 8)
OUTCOMES = {
    "binomial": lambda eta, rng: 1 + (rng.random(eta.shape) < expit(eta)),
    "poisson": lambda eta, rng: rng.poisson(np.exp(eta)),
    "negative_binomial": lambda eta, rng: rng.negative_binomial(1, 1 / (1 + np.exp(eta))),
    "zip": lambda eta, rng: rng.poisson(np.exp(eta + 1)) * (rng.random(eta.shape) > 0.3),
    "ordinal": lambda eta, rng: rng.normal(eta, 0.7).round().clip(0, 3),
    "censored": lambda eta, rng: rng.normal(eta, 0.7).clip(max=1.5),
    "skewed": lambda eta, rng: 100 - rng.lognormal(eta, 0.3),
    "bounded": lambda eta, rng: 100 * expit(rng.normal(1.5 * eta - 0.5, 0.5)),
    "binomial_trials": lambda eta, rng: rng.binomial(12, expit(1.5 * eta - 0.5)),
    "two_part": lambda eta, rng: rng.lognormal(eta, 0.5) * (rng.random(eta.shape) < expit(1 + eta)),
    "t": lambda eta, rng: eta + 0.3 * rng.standard_t(2, eta.shape),
    "normal": lambda eta, rng: rng.normal(eta, 0.3),
}


def panel(draw, n=300):
    rng = np.random.default_rng(0)
    y = draw(rng.normal(0, 0.7, (n, 1)) + np.outer(np.arange(n) % 2, 1.5 * TIME), rng)
    return pd.DataFrame({"id": np.arange(n).repeat(len(TIME)), "time": np.tile(TIME, n), "y": y.ravel()})


def analysis(frame, **options):
    return specify(frame, Options(**COLUMNS | {"representations": "ols"} | options), 2)


def family(frame, **options):
    return analysis(frame, **options).data[0].family.name


@pytest.mark.slow
@pytest.mark.parametrize("name", OUTCOMES)
def test_each_kind_of_outcome_gets_its_family_and_a_reason(name):
    found = analysis(panel(OUTCOMES[name]))
    assert found.data[0].family.name == name
    assert (found.family_reason is None) == (found.clusterer.name == "gmm") == (name == "normal")


@pytest.mark.slow
def test_a_score_that_stops_at_zero_is_no_count():
    assert family(panel(lambda eta, rng: rng.normal(6 * eta, 3).round().clip(0))) == "censored"


def test_the_effects_of_a_covariate_are_not_taken_for_noise():
    frame = panel(OUTCOMES["normal"]).assign(dose=np.random.default_rng(1).normal(size=300 * len(TIME)))
    frame["y"] += frame.dose * (1 + frame.id % 2)
    assert analysis(frame).family_reason
    assert analysis(frame, clusterer=GrowthMixture(residual="auto", by_class="dose")).family_reason is None


def test_a_change_from_baseline_has_no_floor():
    frame = panel(lambda eta, rng: (TIME > 0) * rng.normal(eta + 9, 0.3))
    assert family(frame) != "censored"


def test_unequally_noisy_subjects_get_their_own_noise_unless_an_option_says_otherwise():
    frame = panel(lambda eta, rng: rng.normal(eta, rng.lognormal(-1, 0.7, (len(eta), 1))))
    assert analysis(frame).clusterer.residual == "subject"
    assert analysis(frame, clusterer="growth").clusterer.residual == "shared"
    assert analysis(frame, clusterer=GrowthMixture(residual="auto")).clusterer.residual == "subject"
    assert analysis(frame, family="normal").clusterer.name == "gmm"


@pytest.mark.parametrize("differ", ["level", "slope", "shape"])
@pytest.mark.parametrize("design", [{}, RAGGED])
def test_a_small_distant_class_is_not_ironed_out(differ, design):
    found = analysis(classes(differ, separation=8, shares=(0.2, 0.8), rng=0, **design))
    assert found.family_reason is None


@pytest.mark.parametrize(
    "options",
    [
        {"clusterer": "kmeans"},
        {"clusterer": "gmm"},
        {"family": "normal"},
        {"resampling": "noise"},
        {"representations": "slope"},
    ],
)
def test_these_options_take_the_values_as_they_are(options):
    assert family(panel(OUTCOMES["poisson"]), **options) == "normal"


def test_a_link_that_is_asked_for_serves_any_clusterer():
    frame = panel(lambda eta, rng: rng.lognormal(eta + 3 * (np.arange(len(eta)) % 2)[:, None], 0.2))
    raw, linked = (
        longstab.fit(frame, **COLUMNS, k=2, clusterer="kmeans", family=name, rng=0) for name in ("auto", "skewed")
    )
    assert raw.cluster_size.min() < 75 < 140 < linked.cluster_size.min()
    assert linked.class_curve.min() > 0


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("normal", {"family": "poisson"}, r"'y' is modelled as Poisson.*cannot give the values"),
        ("ordinal", {"family": "binomial"}, r"two values, and 'y' has"),
        ("normal", {"family": "ordinal"}, "from 2 to 100 grades"),
        ("normal", {"family": "censored"}, "no floor or ceiling"),
        ("normal", {"family": "gamma"}, "family must be one of"),
        ("normal", {"family": {"z": "t"}}, r"family names 'z', which is not among the outcomes"),
        ("normal", {"exposure": "id"}, "no outcome is modelled as one"),
        ("poisson", {"exposure": "id"}, r"exposure 'id' must be a number above 0, and is 0"),
        (
            "poisson",
            {"family": "poisson", "clusterer": GrowthMixture(residual="subject")},
            "residual='subject' needs a normal",
        ),
        ("poisson", {"family": "poisson", "clusterer": GrowthMixture(serial="ar")}, "serial='ar' needs a normal"),
        ("poisson", {"family": "poisson", "representations": "slope"}, "least-squares slope.* does not"),
        ("poisson", {"family": "poisson", "noise": 1}, "Added noise"),
        ("skewed", {"family": "skewed", "representations": "slope"}, "back through the link"),
        ("t", {"family": "t", "clusterer": "kmeans"}, "has no link"),
    ],
)
def test_what_does_not_combine_is_refused_by_name(name, options, message):
    with pytest.raises(ValueError, match=message):
        analysis(panel(OUTCOMES[name], 60), **options)


def test_new_subjects_must_have_values_that_the_family_can_give():
    frame = panel(OUTCOMES["ordinal"], 60)
    model = longstab.fit(frame, **COLUMNS, k=1, clusterer="group_based")
    with pytest.raises(ValueError, match=r"cannot give the values 0.5"):
        model.longstab.predict(frame.eval("y = y + 0.5"))


@pytest.mark.parametrize("side", [1, -1])
def test_a_link_finds_the_origin_of_a_log_normal_outcome(side):
    frame = panel(lambda eta, rng: 50 + side * rng.lognormal(eta, 0.3))
    link = analysis(frame).data[0].family
    assert np.corrcoef(link.working(frame.y.to_numpy()), side * np.log(side * (frame.y - 50)))[0, 1] > 0.999


@pytest.mark.slow
def test_a_detection_limit_is_censored_on_the_links_scale():
    frame = panel(lambda eta, rng: rng.lognormal(eta, 0.4).clip(0.5))
    link, above = analysis(frame).data[0].family, frame.y[frame.y > 0.5].to_numpy()
    assert (link.name, link.floor, link.ceiling) == ("skewed", 0.5, None)
    assert np.corrcoef(link.working(above), np.log(above))[0, 1] > 0.999


def test_two_visits_are_enough_for_a_link():
    assert family(panel(lambda eta, rng: rng.lognormal(eta, 0.3)).query("time in (0, 1)")) == "skewed"


@pytest.mark.parametrize("seed", range(6))
def test_an_origin_does_not_make_a_class_of_the_least_values(seed):
    rng = np.random.default_rng(seed)
    y = rng.lognormal(rng.normal(size=(300, 1)), 0.3, (300, 2)).ravel()
    link = analysis(pd.DataFrame({"id": np.arange(300).repeat(2), "time": [0, 1] * 300, "y": y})).data[0].family
    assert np.corrcoef(link.working(y), np.log(y))[0, 1] > 0.999


def test_large_counts_are_counts():
    assert family(panel(lambda eta, rng: rng.poisson(np.exp(3.5 + 0.6 * eta)))) == "poisson"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["skewed", "bounded"])
def test_a_link_follows_the_outcomes_units_and_tells_no_extreme_value(name):
    frame = panel(OUTCOMES[name])
    y, link = frame.y.to_numpy(), analysis(frame).data[0].family
    rescaled = analysis(frame.assign(y=3 * y - 40)).data[0].family
    np.testing.assert_allclose(np.diff(rescaled.working(3 * y - 40)), np.diff(link.working(y)), atol=1e-8)
    # An origin lies on a grid about the mean, whatever the extreme values are.
    origins = [link.origin] if name == "skewed" else [link.lower, link.upper]
    places = (np.array(origins) - y.mean()) / y.std() * 2**20
    np.testing.assert_allclose(places, places.round(), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("option", [{"covariance": "proportional"}, {"residual": "class"}, {"serial": "ar"}])
@pytest.mark.parametrize("name", ["binomial", "ordinal", "poisson", "censored"])
def test_an_option_never_changes_the_kind_of_outcome(name, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}=.* not family='{name}'"):
        analysis(panel(OUTCOMES[name]), clusterer=GrowthMixture(**option))


def test_a_curve_without_a_level_gets_no_link():
    frame = panel(lambda eta, rng: 100 * (rng.lognormal(eta * TIME, 0.1) - 1) * (TIME > 0))
    model = longstab.fit(frame, **COLUMNS, k=2, representation="0 + time", rng=0)
    np.testing.assert_allclose(model.longstab.curves([0]).estimate, 0, atol=1e-9)


def test_a_few_distinct_amounts_are_no_grades():
    rare = panel(lambda eta, rng: rng.lognormal(eta) * (rng.random(eta.shape) < 0.01))
    assert rare.y.nunique() <= 30
    assert family(rare, screen_outliers=False) != "ordinal"


def test_one_subject_makes_no_pile():
    frame = panel(OUTCOMES["normal"], 60)
    frame.loc[frame.id == 0, "y"] = frame.y.min()
    assert not analysis(frame).data[0].family.is_censored
