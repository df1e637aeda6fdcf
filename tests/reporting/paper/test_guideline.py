import pytest

import longstab
from longstab.reporting.document import Audience
from longstab.reporting.findings import find
from longstab.reporting.paper import grolts

OPTIONS = {"id": "id", "time": "time", "y": "y", "clusterer": "growth", "rng": 0}
WHOLE = longstab.simulate.classes(n=60, separation=8, rng=0).assign(id=lambda frame: frame.id + 77_000)
RAGGED = WHOLE.sample(frac=0.8, random_state=0).assign(time=lambda frame: frame.time + frame.id % 50 / 1000)


def items(ds, **evidence):
    return {item.number: item for item in grolts(find(ds, evidence), Audience())}


def having(found, status):
    return [number for number, item in found.items() if item.status == status]


def test_one_fit_leaves_the_comparisons_missing():
    found = items(longstab.fit(WHOLE, k=2, **OPTIONS))
    assert len(found) == 21
    assert {number.rstrip("abc") for number in found} == set(map(str, range(1, 17)))
    assert having(found, "missing") == ["6a", "7", "10", "11", "12", "14b"]
    assert having(found, "does not apply") == ["3a", "3b", "8"]
    assert "does not vary within a wave" in found["2"].answer
    assert f"mean {WHOLE.y.mean():.4g}, SD {WHOLE.y.std():.3g}" in found["4"].answer


def test_a_whole_study_leaves_only_what_no_program_knows():
    frame = RAGGED.assign(y=RAGGED.y.mask(RAGGED.index == RAGGED.index[0], 1e4))
    options = OPTIONS | {"representations": ["ols", "quadratic"], "n_boot": 2, "na_values": []}
    ds = longstab.stability(frame, k=2, **options)
    selection = longstab.select_k(frame, k=2, n_lrt=0, n_panels=0, **options)
    found = items(ds, select_k=selection)
    assert set(having(found, "missing")) <= {"6a"}
    assert having(found, "yours to write") == ["3a", "3b", "6b", "16"]
    first = frame.groupby("id").time.min()
    assert f"visit 1 at {first.mean():.4g} (SD {first.std():.3g}, n = 60)" in found["2"].answer
    assert "k = 1: 60; k = 2: " in found["12"].answer
    assert "1 outlier" in found["3c"].answer
    outlier = str(ds.subject[ds.outlier].item())
    assert outlier in ds.longstab.summary()
    text = ds.longstab.checklist(select_k=selection, standard="GRoLTS")
    assert outlier not in text + ds.longstab.methods() + ds.longstab.summary(ids=False)


def test_large_numbers_are_written_out():
    answer = items(longstab.fit(WHOLE.assign(y=WHOLE.y - WHOLE.y.mean() + 12_634), k=1, **OPTIONS))["4"].answer
    assert "mean 12,634," in answer
    assert "e+" not in answer


def test_one_subject_is_singular():
    model = longstab.fit(WHOLE, k=2, **OPTIONS)
    model.cluster_size[:] = [59, 1]
    assert "59 subjects in cluster 0 and 1 subject in cluster 1" in items(model)["15"].answer


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({}, "values of covariance= or residual=."),
        ({"clusterer": "group_based"}, "values of residual=."),
        ({"clusterer": longstab.GaussianMixture("EEE")}, "values of covariance=."),
        ({"clusterer": "group_based", "family": "poisson"}, "no other variance structure."),
    ],
)
def test_only_options_that_the_model_takes_are_advised(options, advice):
    counts = WHOLE.assign(y=(WHOLE.y - WHOLE.y.min()).round())
    assert items(longstab.fit(counts, k=2, **OPTIONS | {"family": "normal"} | options))["6b"].answer.endswith(advice)


def test_an_unknown_standard_is_refused():
    with pytest.raises(ValueError, match="grolts"):
        longstab.fit(WHOLE, k=1, **OPTIONS).longstab.checklist(standard="strobe")
