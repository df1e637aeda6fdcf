"""A method refuses a kind of result in one way, and evidence has to be about the same data and clusters."""

import pytest

import longstab
from longstab.results import kinds

RUN = {"id": "id", "time": "time", "y": "y", "k": 2, "rng": 0}
DATA = longstab.simulate.classes(n=60, separation=4, rng=0).assign(x=lambda frame: frame.id % 3)


@pytest.fixture(scope="module")
def model():
    return longstab.fit(DATA, **RUN, clusterer="gmm", representation="ols")


def test_a_refusal_names_what_is_needed_and_the_remedy(model):
    assert type(kinds.WithFits.of(model)) is kinds.FitResult
    with pytest.raises(ValueError, match=r"needs a result of longstab\.stability, but .* longstab\.fit\. .*replicates"):
        model.longstab.pairs()


def test_the_fingerprint_follows_the_data_and_not_their_order(model):
    def fingerprint(frame):
        return kinds.read(longstab.fit(frame, **RUN, clusterer="kmeans", representation="ols")).fingerprint

    assert fingerprint(DATA.sample(frac=1, random_state=0)) == kinds.read(model).fingerprint
    changed = [DATA.assign(**{name: DATA[name] + (DATA.index == 5) / 8}) for name in ("time", "y")]
    changed += [DATA.assign(id=DATA.id + 1000), DATA[1:]]
    assert len({fingerprint(frame) for frame in [DATA, *changed]}) == 5


@pytest.mark.parametrize("method", ["summary", "methods", "checklist", "table", "report"])
def test_evidence_from_other_data_is_refused(model, method, tmp_path):
    other = DATA.assign(y=DATA.y + (DATA.id == 3))  # The same ids, outcome and k.
    selection = longstab.select_k(other, **RUN, representations="ols", clusterer="gmm", n_lrt=0, n_panels=0, n_boot=2)
    arguments = {"table": ["k"], "report": [tmp_path / "report.html"]}.get(method, [])
    with pytest.raises(ValueError, match="select_k= was run on other data"):
        getattr(model.longstab, method)(*arguments, select_k=selection)


def test_evidence_about_other_clusters_is_refused(model):
    odds = longstab.predictors(model, "x", data=DATA)
    assert len(model.longstab.table("predictors", predictors=odds)) == 1
    with pytest.raises(ValueError, match="predictors= is about other clusters"):
        model.assign(labels=1 - model.labels).longstab.table("predictors", predictors=odds)
