import pytest

import longstab
from longstab import GaussianMixture

OPTIONS = {"id": "id", "time": "time", "y": "y", "representations": "ols", "n_boot": 2, "rng": 0, "n_jobs": 1}
PANEL = longstab.simulate.classes(n=40, separation=8, rng=0)
ONE, OTHER = GaussianMixture("EEE"), GaussianMixture("VVV")


@pytest.fixture(scope="module")
def result():
    return longstab.stability(PANEL, k=2, clusterer=ONE, **OPTIONS)


def selection(clusterer, **changes):
    return longstab.select_k(PANEL, k=3, clusterer=clusterer, n_lrt=0, n_panels=0, **OPTIONS | changes)


def test_methods_name_one_model_once(result):
    text = result.longstab.methods(select_k=selection(ONE))
    assert "We compared 1, 2 and 3 clusters, by the Bayesian" in text
    assert "BIC and ICL chose 2, which we report." in text
    assert "That comparison used" not in text
    assert "did not select it by a criterion" in result.longstab.methods()


@pytest.mark.parametrize(
    ("clusterer", "said", "unsaid"),
    [
        ("group_based", "group-based trajectory model by maximum likelihood, with cubic curves", "least-squares"),
        ("growth", "varied by random effects on every coefficient", "least-squares"),
        ("gmm", "covariance matrix for all classes (EEE). A prior with the weight of one subject", "maximum lik"),
        (GaussianMixture("EEI", n_starts=3, prior=0), "from up to 15 starts", "prior"),
    ],
)
def test_methods_describe_the_model_in_words(clusterer, said, unsaid):
    model = longstab.fit(PANEL, id="id", time="time", y="y", k=2, representation="cubic", clusterer=clusterer, rng=0)
    assert said in (text := model.longstab.methods())
    assert not any(each in text for each in (unsaid, "[", "metric="))


def test_methods_give_the_structure_at_each_k(result):
    mixed = selection(ONE).assign(structure=("k", [OTHER.describe(), ONE.describe(), OTHER.describe()]))
    text = result.longstab.methods(select_k=mixed)
    assert f"used {OTHER.describe()} at k = 1 and 3; {ONE.describe()} at k = 2." in text
    assert "not among them" not in text


def test_methods_never_report_two_models_as_one(result):
    other = selection(OTHER)
    text = result.longstab.methods(select_k=other)
    assert f"used {OTHER.describe()} at k = 1, 2 and 3. The model that we report was not among them." in text
    assert "1, 2 and 3 clusters with " in result.longstab.methods(select_k=selection(ONE, representations="slope"))
    controls = longstab.controls(PANEL, k=2, clusterer=OTHER, p_value_only=True, n_controls=19, **OPTIONS)
    assert f"Another pipeline, with {OTHER.describe()}" in result.longstab.methods(controls=controls)
