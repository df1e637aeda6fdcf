from dataclasses import replace

import brute_force
import numpy as np
import pytest
import xarray as xr
from made_up import made_up_run

from longstab import results


@pytest.fixture(scope="module")
def ds():
    run = made_up_run(m=4, duplicates=[["ols", "mixed"]])
    return results.build(replace(run, weights=np.array([1, 2, 2, 1]) / 6))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "weights"),
    [
        ({"representation": [0, 1]}, [1, 1]),
        ({"representation": [3, 1, 0]}, [1, 2, 1]),
        ({"representation": [3, 2, 1, 0]}, [1, 2, 2, 1]),
        ({"representation": 2}, [1]),
        ({"subject": [30, 2, 7, 11]}, [1, 2, 2, 1]),
        ({"replicate": slice(5, 20)}, [1, 2, 2, 1]),
        ({"replicate": 4, "representation": 0, "subject": slice(9), "subject_i": 3}, [1]),
    ],
)
def test_a_slice_is_noticed_and_recomputed(ds, key, weights):
    found = results.current(ds.isel(key).transpose())
    labels = ds.boot_labels.isel({d: [i] if isinstance(i, int) else i for d, i in key.items()}, missing_dims="ignore")
    sampling, representation = brute_force.terms(brute_force.coclustering(labels.values), weights)
    assert found.representation_weight.values == pytest.approx(np.array(weights) / sum(weights))
    assert found.representation_variance.values == pytest.approx(representation)
    assert found.mean_sampling_variance == pytest.approx(brute_force.over_pairs(sampling))
    assert np.array_equal(found.subject_i, labels.subject)
    assert np.array_equal(np.bincount(found.observed_subject), found.n_visits)
    assert results.current(found) is found
    assert ds.isel(key).longstab.summary() == found.longstab.summary() != ds.longstab.summary()


def test_select_takes_ids_and_masks(ds):
    expected = results.current(ds.isel(subject=ds.n_visits.values > 2))
    mask = ds.n_visits > 2
    for subjects in mask, mask.values, mask.to_series()[::-1], expected.subject, set(expected.subject.values):
        xr.testing.assert_identical(ds.longstab.select(subjects=subjects), expected)
    twice = expected.longstab.select(representations="ols", subjects=expected.subject[1:4])
    xr.testing.assert_identical(twice, ds.longstab.select(["ols"], expected.subject[1:4]))
    assert "3 subjects (selected from the 40 fitted)" in twice.longstab.summary()


def test_sorting_the_subjects_changes_no_word(ds):
    assert ds.sortby("n_visits").longstab.summary().split("±")[0] == ds.longstab.summary().split("±")[0]


def test_given_weights_keep_their_proportions_and_added_variables_stay():
    ds = results.build(replace(made_up_run(weights_given=True), weights=np.array([0.6, 0.2, 0.2])))
    found = ds.assign(age=ds.subject * 2).longstab.select(["ols", "fpca"], [101, 102])
    assert found.representation_weight.values == pytest.approx([0.75, 0.25])
    assert found.age.values.tolist() == [202, 204]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda ds: ds.longstab.select("spline"), r"no representation \['spline'\].*bspline"),
        (lambda ds: ds.longstab.select(subjects=[1, 100]), r"no subject \[1\]"),
        (lambda ds: ds.longstab.select(subjects=[True, False]), "mask has 2 entries"),
        (lambda ds: ds.longstab.select([]), "at least 1"),
        (lambda ds: ds.sel(subject=100).longstab.summary(), "at least 2"),
        (lambda ds: ds.isel(subject=[0, 0, 1]).longstab.summary(), "repeats a subject"),
        (lambda ds: ds.isel(cluster=[1, 0]).longstab.summary(), "along 'cluster'"),
        (lambda ds: ds[["ari"]].longstab.summary(), "lost variables"),
        (lambda ds: ds.isel(representation=0, drop=True).longstab.summary(), "lost variables"),
        (lambda ds: ds.where(ds.n_visits > 2, drop=True).longstab.summary(), "select"),
        (lambda ds: xr.Dataset().longstab.summary(), "not a longstab result"),
        (lambda ds: ds.assign_attrs(kind="controls").longstab.subjects(), "from longstab.controls"),
        (lambda ds: results.panel_of(ds.isel(subject=slice(9))), "9 of the 40"),
        (lambda ds: results.replicates_of(ds.longstab.select(subjects=[100, 101])), "2 of the 40"),
        (lambda ds: results.replicates_of(ds.isel(replicate=slice(1, None))), "first replicates"),
    ],
)
def test_what_cannot_be_done_is_refused(ds, action, message):
    with pytest.raises(ValueError, match=message):
        action(ds)


def test_the_first_replicates_are_a_run_of_their_own(ds):
    run = results.run_of(ds.isel(replicate=slice(8), representation=[1, 2]))
    assert (run.settings.n_boot, list(run.references), run.settings.duplicates) == (8, ["bspline", "fpca"], [])
