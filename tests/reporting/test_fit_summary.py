import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.base import BaseEstimator

import longstab

COLUMNS = {"id": "id", "time": "time", "y": "y", "rng": 0}
PANEL = longstab.simulate.classes(n=60, separation=3, sites=12, rng=0)
# One gross outlier, and one subject without any value.
MESSY = PANEL.assign(y=PANEL.y.mask(PANEL.index == 3, 999.0).mask(PANEL.id == 7))


class Halves(BaseEstimator):
    def __init__(self, n_clusters=2):
        self.n_clusters = n_clusters

    def fit_predict(self, X, y=None):
        self.labels_ = (X[:, 0] > np.median(X[:, 0])).astype(int)
        return self.labels_

    def fit(self, X, y=None):
        self.fit_predict(X)
        return self


def shared(ds, folder):
    ds.longstab.save(folder / "model.nc", data=False)
    return longstab.load(folder / "model.nc")


@pytest.fixture(scope="module")
def fit():
    return longstab.fit(MESSY, k=2, clusterer="growth", na_values=[], **COLUMNS)


def test_the_summary_gives_the_figures_with_or_without_the_data(fit, tmp_path):
    posterior = fit.model_posterior.values[~fit.outlier.values]
    log_likelihood, slope = fit.log_likelihood.item(), fit.longstab.parameters().iloc[1]
    phrases = (
        "59 subjects, k = 2; ",
        "growth mixture of straight lines.",
        f"Log-likelihood {log_likelihood:.2f} with 9 parameters",
        f"BIC {-2 * log_likelihood + 9 * np.log(58):.2f}",
        f"entropy {1 - entropy(posterior, base=2, axis=1).mean():.2f}",
        f"1 {int((fit.labels == 1).sum())} ({(fit.labels == 1).mean():.0%})",
        f"curve 0 time {slope.estimate:.4g} {slope.se:.4g} {slope.low:.4g} {slope.high:.4g}",
        "observed information, and are conditional on the model",
        "still assigned: 1 outlier",
        "Left out: 1 subject",
        "Not used: 8 rows",
        "run longstab.stability(..., k=2)",
    )
    for result in fit, shared(fit, tmp_path):
        text = " ".join(result.longstab.summary(details=True).split())
        assert [phrase for phrase in phrases if phrase not in text] == []


@pytest.mark.parametrize(
    ("options", "said", "unsaid"),
    [
        ({"k": 1}, "run longstab.select_k(...)", "entropy"),
        ({"groups": "site"}, "a sandwich over 12 groups (site)", "observed information"),
        ({"clusterer": "kmeans"}, "has no likelihood", "conditional on"),
        ({"clusterer": Halves()}, "has no likelihood", "conditional on"),
    ],
)
def test_the_summary_and_the_methods_follow_the_model(options, said, unsaid):
    model = longstab.fit(PANEL, **{"k": 2} | options, **COLUMNS)
    assert said in model.longstab.summary(details=True)
    assert unsaid not in model.longstab.summary(details=True) + model.longstab.methods()
    assert "replicate" not in model.longstab.methods()


def test_a_fit_that_did_not_converge_says_so_in_the_first_lines(fit):
    stopped = fit.assign(reference_status=fit.reference_status + 1)
    assert "Caution: The fit did not converge" in stopped.longstab.summary()
    assert "did not converge" in stopped.longstab.methods()


def test_a_model_with_replicates_keeps_their_verdict(tmp_path):
    ds = longstab.stability(PANEL, k=2, representations=["ols", "slope"], n_boot=12, n_jobs=1, **COLUMNS)
    model = shared(ds, tmp_path)
    assert "over 12 refits, its weakest cluster" in model.longstab.summary(details=True)
    assert "replicate_sd" in model.longstab.summary(details=True)
    slope = model.sel(representation="slope").longstab.summary(details=True)
    assert f"Log-likelihood {ds.log_likelihood[1].item():.2f}" in slope
    assert "shares of 12 replicates" in model.longstab.predict(PANEL).longstab.summary(details=True)


def test_subjects_come_with_labels_and_posteriors_the_least_certain_first(fit):
    frame = fit.longstab.subjects()
    assert frame.index.name == "id"
    assert frame[["posterior_0", "posterior_1"]].max(axis=1).round(12).is_monotonic_increasing
    np.testing.assert_array_equal(frame["label"], fit.labels.sel(subject=frame.index.values))
    np.testing.assert_array_equal(frame["posterior_1"], fit.model_posterior.sel(subject=frame.index.values, cluster=1))
    assert "posterior_0" not in longstab.fit(PANEL, k=2, clusterer="kmeans", **COLUMNS).longstab.subjects()


def test_the_predictions_of_a_fit_speak_of_no_replicates(fit):
    predicted = fit.longstab.predict(PANEL)
    text = " ".join(predicted.longstab.summary(details=True).split())
    sizes = "/".join(map(str, np.bincount(predicted.labels)))
    assert f"{sizes} {predicted.model_posterior.values.max(axis=1).mean():.2f}" in text
    assert "replicate" not in text


def test_a_sliced_fit_is_not_described_as_the_whole(fit):
    for part in fit.isel(subject=slice(10)), fit.isel(subject=slice(None, None, -1)), fit.isel(subject=0):
        with pytest.raises(ValueError, match="sliced or reordered along 'subject'"):
            part.longstab.summary(details=True)


NEED_REPLICATES = {
    **dict.fromkeys(["pairs", "select", "consensus", "checklist"], ()),
    **dict.fromkeys(["plot_heatmaps", "plot_budget", "plot_agreement", "plot_flow"], ()),
    **{"extend": [2], "to_r": ["folder"]},
}
NEED_DATA = dict.fromkeys(["subjects", "methods", "plot_trajectories", "plot_subject"], ()) | {"report": ["r.html"]}
NEED_ANOTHER_KIND = "plot_select_k", "plot_gap", "plot_power", "plot_external", "plot_study"


def test_every_other_method_says_what_it_needs(fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = shared(fit, tmp_path)
    for result, methods, message in (
        (fit, NEED_REPLICATES, "needs replicates.*Run longstab.stability"),
        (model, NEED_REPLICATES | NEED_DATA, "saved without its data"),
        *((each, dict.fromkeys(NEED_ANOTHER_KIND, ()), "needs a result of longstab") for each in (fit, model)),
    ):
        for name, arguments in methods.items():
            with pytest.raises(ValueError, match=message):
                getattr(result.longstab, name)(*arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["model.nc"]
